//go:build bench

package bench

import (
	"fmt"
	"math"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/bench/figures"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

// TestTraceAtThreeQuotas replays a trace into three domains of one store, and into eight that have the middle one's memory between them.
func TestTraceAtThreeQuotas(t *testing.T) {
	env := harness.Connect(t)
	tr := loadTrace(t, env)
	t.Run("0314", func(t *testing.T) { tr.atThreeQuotas(t, env, env.Images.Next, "") })
	t.Run("0313", func(t *testing.T) { tr.atThreeQuotas(t, env, env.Images.Usual, "_0313") })
}

func (tr *trace) atThreeQuotas(t *testing.T, env *harness.Env, image, suffix string) {
	quotas := []int64{tr.Enough.Bytes / 8, tr.Enough.Bytes / 4, tr.Enough.Bytes}
	memory := fmt.Sprint(3*tr.Enough.Bytes>>20, "Mi")
	pool := env.NewBackend(t, "trace", harness.Image(image), harness.KeepCache(1), harness.Capacity(memory), func(b *v1alpha1.KVCacheBackend) {
		// A replay is about ten times as fast as the public trace's hour, so a read holds its key for a tenth of the usual time.
		b.Leader().ExtraArgs = []string{"-default_kv_lease_ttl=1000"}
	}).NewPool(t, memory)
	domains := func(count int, quota int64) (clients []*harness.Client) {
		for range count {
			binding := pool.NewBinding(t, harness.UniqueName("trace"), fmt.Sprint(quota))
			binding.WaitReady(t)
			clients = append(clients, binding.NewInjectedClient(t, harness.ClientImage(image)))
		}
		return clients
	}
	runs := [][]*harness.Client{domains(1, quotas[0]), domains(1, quotas[1]), domains(1, quotas[2]), domains(8, quotas[1]/8)}
	rates, began := make([]float64, len(runs)), time.Now()
	var replaying sync.WaitGroup
	for i, clients := range runs {
		replaying.Go(func() { rates[i] = sum(tr.replay(t, fmt.Sprint("run ", i), began, clients...)) / float64(tr.Blocks) })
	}
	replaying.Wait()

	distance := 0.0
	for i, predicted := range tr.size(t, quotas...).Sizes {
		t.Logf("with room for %d blocks the store hits %.3f, and size says %.3f", predicted.Bytes/tr.blockBytes, rates[i], predicted.HitRate)
		distance = max(distance, math.Abs(rates[i]-predicted.HitRate))
	}
	figures.Record(t, "trace_hit_rate"+suffix, rates[2])
	figures.Record(t, "trace_model_error"+suffix, distance)
	figures.Record(t, "trace_pooled_ratio"+suffix, rates[1]/rates[3])
}

// TestTraceThroughMaintenance has three members, of which two hold what is worth having, as the sizing page advises. In a tight store that takes all three.
func TestTraceThroughMaintenance(t *testing.T) {
	env := harness.Connect(t)
	tr := loadTrace(t, env)
	t.Run("sized", func(t *testing.T) { tr.throughMaintenance(t, env, tr.Enough.Bytes*10/9/2>>20, "") })
	t.Run("tight", func(t *testing.T) { tr.throughMaintenance(t, env, tr.Enough.Bytes/3>>20, "_tight") })
}

// throughMaintenance replays the trace into two of the operator's stores and two plain ones. After a third of it, one of
// each has its leader updated and then its members replaced. The hits count until both are done.
func (tr *trace) throughMaintenance(t *testing.T, env *harness.Env, memberMiB int64, suffix string) {
	var clients []*harness.Client
	var backend *harness.Backend
	var plain plainStore
	for range 2 {
		backend = env.NewBackend(t, "trace", harness.OnEveryNode, harness.KeepCache(1), harness.Capacity(fmt.Sprint(memberMiB, "Mi")))
		plain = newPlainStore(t, env, memberMiB<<20)
		_, client := backend.NewInjectedClient(t, fmt.Sprint(3*memberMiB, "Mi"))
		clients = append(clients, client, env.NewClient(t, plain.namespace, plain.master, ""))
	}
	hits, began := make([][]int, len(clients)), time.Now()
	var replaying sync.WaitGroup
	defer replaying.Wait()
	for i, name := range []string{"undisturbed", "plain, undisturbed", "maintained", "plain, maintained"} {
		replaying.Go(func() { hits[i] = tr.replay(t, name, began, clients[i]) })
	}

	first := len(tr.rounds) / 3
	time.Sleep(time.Until(began.Add(time.Duration(first) * roundPeriod)))
	t.Run("maintenance", func(t *testing.T) {
		t.Run("plain", func(t *testing.T) { t.Parallel(); plain.maintain(t) })
		t.Run("operator", func(t *testing.T) {
			t.Parallel()
			restart := func(part string) { harness.MustRun(t, "kubectl-kvcache", "restart", backend.Name, "--yes", part) }
			t.Logf("the hand-over gave %+v", backend.HandOver(t, func(corev1.Pod) { restart("--leader") }))
			backend.ReplaceMembers(t, func() { restart("--group=" + v1alpha1.DefaultGroupName) })
		})
	})
	end := int(time.Since(began)/roundPeriod) + 1
	t.Logf("the maintenance took the rounds from %d to %d, of %d", first, end, len(tr.rounds))
	if replaying.Wait(); end > len(tr.rounds)*11/10 {
		t.Fatal("the trace ended well before the maintenance did; use a longer one")
	}
	end = min(end, len(tr.rounds))
	var course []string
	for from, rounds := first, int(10*time.Second/roundPeriod); from+rounds <= end; from += rounds {
		course = append(course, fmt.Sprintf("%.2f", sum(hits[2][from:from+rounds])/sum(hits[0][from:from+rounds])))
	}
	t.Logf("the operator's ratio in each 10 s: %s", course)
	figures.Record(t, "trace_maintenance_ratio"+suffix, sum(hits[2][first:end])/sum(hits[0][first:end]))
	figures.Record(t, "trace_maintenance_ratio_plain"+suffix, sum(hits[3][first:end])/sum(hits[1][first:end]))
}
