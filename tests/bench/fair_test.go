//go:build bench

package bench

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/bench/figures"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

const fairPhase = time.Minute

// workingSet is 35% of a member's 64 MiB.
var workingSet = harness.Keys{Count: 358, Bytes: 64 << 10}

// TestFairShares runs both policies side by side, each on a store of its own with eight tenants.
func TestFairShares(t *testing.T) {
	for key, scenario := range map[string]struct {
		phases [][]int
		reads  int
	}{
		"fair_miss_ratio":      {[][]int{{0, 1}, {2, 3}}, 6000},
		"fair_miss_ratio_busy": {[][]int{{0, 1, 2, 3, 4, 5, 6, 7}}, 3000},
	} {
		t.Run(key, func(t *testing.T) {
			env := harness.Connect(t)
			stores := [][]*harness.Client{eightTenants(t, env, v1alpha1.QuotaFair), eightTenants(t, env, v1alpha1.QuotaProportional)}
			var misses [2]atomic.Int64
			for _, busy := range scenario.phases {
				var reading sync.WaitGroup
				for i, clients := range stores {
					for _, tenant := range busy {
						reading.Go(func() {
							missed, err := clients[tenant].ReadThrough(workingSet, scenario.reads, fairPhase)
							if misses[i].Add(int64(missed)); err != nil {
								t.Error(err)
							}
						})
					}
				}
				reading.Wait()
				t.Logf("%d misses so far under Fair, and %d under Proportional", misses[0].Load(), misses[1].Load())
			}
			figures.Record(t, key, float64(misses[0].Load())/float64(misses[1].Load()))
		})
	}
}

func eightTenants(t *testing.T, env *harness.Env, policy v1alpha1.QuotaPolicy) (clients []*harness.Client) {
	backend := env.NewBackend(t, "shares", func(b *v1alpha1.KVCacheBackend) { b.Spec.QuotaPolicy = policy })
	pool := backend.NewPool(t, "64Mi")
	var bindings []*harness.Binding
	for i := range 8 {
		bindings = append(bindings, pool.NewBinding(t, fmt.Sprint("tenant-", i), "32Mi"))
	}
	for _, binding := range bindings {
		binding.WaitReady(t)
		clients = append(clients, binding.NewClient(t))
	}
	return clients
}
