//go:build bench

package bench

import (
	"bytes"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/bench/figures"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

// TestMovesThroughDrains drains a half-full and a full store off each node in turn, their leaders too. A spare node is then
// cut off until its keys have been counted. The third node has the operator and the clients, so it stays on.
func TestMovesThroughDrains(t *testing.T) {
	env := harness.Connect(t)
	type store struct {
		*harness.Backend
		client *harness.Client
		keys   harness.Keys
	}
	var stores []store
	for _, percent := range []int{50, 84} {
		backend := env.NewBackend(t, "drains", harness.OnEveryNode, harness.KeepCache(2), func(b *v1alpha1.KVCacheBackend) { b.Leader().Affinity = nil })
		_, client := backend.NewInjectedClient(t, "192Mi")
		keys := harness.Keys{Prefix: "drains", Count: 3 * 1024 * percent / 100, Bytes: 64 << 10}
		client.Fill(t, keys)
		stores = append(stores, store{backend, client, keys})
	}
	all := append(slices.Clone(env.SpareNodes), env.StableNode)
	for _, node := range all {
		var drains sync.WaitGroup
		for _, s := range stores {
			s.WaitSentinels(t)
			drains.Go(func() {
				began := time.Now()
				if err := s.TryDrain(t, node); err != nil {
					t.Error(err)
				}
				t.Logf("the drain of %s took %s", node, time.Since(began).Round(time.Second))
			})
		}
		drains.Wait()
		heal := func() {}
		if node != env.StableNode {
			heal = env.CutNode(t, node)
			began := time.Now()
			t.Logf("with it cut off, %d keys are read in %s", stores[0].client.Readable(t, stores[0].keys), time.Since(began).Round(time.Millisecond))
		}
		env.Kubectl(t, "uncordon", node)
		heal()
		for _, s := range stores {
			s.WaitMembersOn(t, all...)
		}
	}
	figures.Record(t, "move_kept_ratio", float64(stores[0].client.Readable(t, stores[0].keys))/float64(stores[0].keys.Count))
	figures.Record(t, "move_kept_ratio_full", float64(stores[1].client.Readable(t, stores[1].keys))/(float64(stores[1].keys.Count)*2/3))
}

// TestMoveRate times a plain client's puts into a new member, and then the move of the same values into another.
// A second move, back again, has a reader beside it.
func TestMoveRate(t *testing.T) {
	const values, size = 32, 4 << 20
	env := harness.Connect(t)
	backend := env.NewBackend(t, "rate", harness.Capacity("4Gi"), harness.MembersOn(env.SpareNodes[0]))
	binding := backend.NewPool(t, "4Gi").NewBinding(t, "rate", "4Gi")
	binding.WaitReady(t)
	client, read := binding.NewClient(t), harness.Keys{Prefix: "read", Count: 512, Bytes: 64 << 10}
	client.Fill(t, read)
	var plain time.Duration
	const batches = 24
	batch := client.NewBatch(t, values, 1, size)
	for range batches {
		put := batch.Add(t)
		if plain += put.Took; put.Moved != values {
			t.Fatalf("a batch gave %+v", put)
		}
	}
	backend.Edit(t, func(b *v1alpha1.KVCacheBackend) {
		b.Groups()[0].NodeSelector, b.Groups()[0].Affinity = nil, env.OnSpareNodes()
	})
	backend.WaitMembersOn(t, env.SpareNodes...)
	backend.WaitSentinels(t)

	// leave returns how long the member on a node took no puts, which is from its job's start until it had unmounted.
	leave := func(node string, meanwhile func()) time.Duration {
		members := backend.MemberPods(t)
		env.DeletePod(t, members[slices.IndexFunc(members, func(pod corev1.Pod) bool { return pod.Spec.NodeName == node })])
		var began time.Time
		harness.Eventually(t, "the move", func() error {
			meanwhile()
			draining := bytes.Contains(backend.Admin(t, http.MethodGet, "/get_segments_detail", "").Body, []byte("DRAIN"))
			if draining && began.IsZero() {
				began = time.Now()
			}
			if draining || began.IsZero() {
				return fmt.Errorf("it is draining: %t", draining)
			}
			return nil
		})
		return time.Since(began)
	}
	moving := leave(env.SpareNodes[0], func() {})
	t.Logf("%d MiB were put in %s, and moved in %s", batches*values*size>>20, plain, moving)
	figures.Record(t, "move_rate_ratio", moving.Seconds()/plain.Seconds())

	backend.WaitReady(t)
	backend.WaitMembersOn(t, env.SpareNodes...)
	reads, hits := 0, 0
	leave(env.SpareNodes[1], func() { reads, hits = reads+read.Count, hits+client.Readable(t, read) })
	t.Logf("%d of %d reads hit", hits, reads)
	figures.Record(t, "move_miss_ratio", float64(reads-hits)/float64(reads))
	if got := batch.Get(t); !got.Right {
		t.Errorf("after both moves the last batch gave %+v", got)
	}
}
