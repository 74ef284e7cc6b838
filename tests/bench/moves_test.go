//go:build bench

package bench

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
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

// TestMoveRate times a plain client's puts into two members, and then the move of one's values into the other.
// A second move, back again, has a reader beside it.
func TestMoveRate(t *testing.T) {
	const values, size, batches = 32, 4 << 20, 26
	env := harness.Connect(t)
	backend := env.NewBackend(t, "rate", harness.OnEveryNode, harness.Capacity("4Gi"), env.MembersOnSpareNodes)
	backend.WaitMembersOn(t, env.SpareNodes...)
	backend.WaitSentinels(t)
	binding := backend.NewPool(t, "8Gi").NewBinding(t, "rate", "8Gi")
	binding.WaitReady(t)
	client, read := binding.NewClient(t), harness.Keys{Prefix: "read", Count: 512, Bytes: 64 << 10}
	batch := client.NewBatch(t, values, 1, size)
	put := func(batches int) (took time.Duration) {
		for range batches {
			put := batch.Add(t)
			if took += put.Took; put.Moved != values {
				t.Fatalf("a batch gave %+v", put)
			}
		}
		return took
	}
	// The first touch of a page costs more than the copy, and a store that has been in use has none left.
	put(2 * batches)
	backend.Admin(t, http.MethodPost, "/api/v1/remove_all?tenant_id="+binding.Tenant(t), "")
	plain := put(batches)
	client.Fill(t, read)
	var listing struct {
		Segments []struct {
			Name string `json:"segment_name"`
			Used int64  `json:"allocator_used_bytes"`
		}
	}
	if err := json.Unmarshal(backend.Admin(t, http.MethodGet, "/get_segments_detail", "").Body, &listing); err != nil {
		t.Fatal(err)
	}
	first := listing.Segments[0]
	members := backend.MemberPods(t)
	if !strings.HasPrefix(first.Name, members[0].Status.PodIP+":") {
		slices.Reverse(members)
	}

	// leave returns how long a member took no puts, which is from its job's start until it had unmounted.
	leave := func(member corev1.Pod, meanwhile func()) time.Duration {
		env.DeletePod(t, member)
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
	moving := leave(members[0], func() {})
	t.Logf("%d MiB were put in %s, and %d MiB moved in %s", batches*values*size>>20, plain, first.Used>>20, moving)
	figures.Record(t, "move_rate_ratio", batches*values*size/plain.Seconds()/(float64(first.Used)/moving.Seconds()))

	reads, hits := 0, 0
	leave(members[1], func() { reads, hits = reads+read.Count, hits+client.Readable(t, read) })
	t.Logf("%d of %d reads hit", hits, reads)
	figures.Record(t, "move_miss_ratio", float64(reads-hits)/float64(reads))
	if got := batch.Get(t); !got.Right {
		t.Errorf("after both moves the last batch gave %+v", got)
	}
}
