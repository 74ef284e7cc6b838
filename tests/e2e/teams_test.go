//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

func TestTeamsUnderFairLoseNothingToIdleNeighboursAndStayWithinTheirPool(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "fair", func(b *v1alpha1.KVCacheBackend) { b.Spec.QuotaPolicy = v1alpha1.QuotaFair })
	busy, client := backend.NewTenant(t, "busy")
	keys := harness.Keys{Prefix: "busy", Count: 200, Bytes: 64 << 10}
	client.Fill(t, keys)

	research, namespace := backend.NewPool(t, "24Mi"), env.NewNamespace(t, "research")
	var neighbours []*harness.Binding
	for i := range 12 {
		neighbours = append(neighbours, research.NewBinding(t, fmt.Sprint("model-", i), "24Mi", func(b *v1alpha1.KVCachePoolBinding) { b.Namespace = namespace }))
	}
	for _, neighbour := range neighbours {
		neighbour.WaitReady(t)
	}
	client.Fill(t, harness.Keys{Prefix: "more", Count: 10, Bytes: 64 << 10})
	client.RequireKeys(t, keys)

	// One of them wakes up, and gets all of its pool but what the others need to start.
	neighbours[0].NewClient(t).StartWriter(t).Churn(t)
	harness.Eventually(t, "the memory to follow demand", func() error {
		var granted int64
		for tenant, quota := range backend.Quotas(t) {
			if tenant != busy.Tenant {
				granted += quota
			}
		}
		if granted > 24<<20 {
			t.Fatalf("the pool is granted %d", granted)
		}
		if charged := neighbours[0].Charged(t); charged < 16<<20 {
			return fmt.Errorf("it holds %d", charged)
		}
		return nil
	})
	client.RequireKeys(t, keys)
	busy.WaitCondition(t, v1alpha1.ConditionQuotaGranted, metav1.ConditionTrue, "")
}

func TestTeamsFlushEmptiesOneDomainButNoKeyThatIsBeingRead(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "flush", func(b *v1alpha1.KVCacheBackend) { b.Leader().ExtraArgs = []string{"-default_kv_lease_ttl=3000"} })
	binding, client := backend.NewTenant(t, "flushed")
	_, neighbour := backend.NewTenant(t, "neighbour")
	keys := harness.Keys{Prefix: "old", Count: 50, Bytes: 4096}
	client.Fill(t, keys)
	neighbour.Fill(t, keys)
	flush := []string{"flush", binding.Name, "-n", binding.Namespace}

	if _, err := harness.Run("kubectl-kvcache", flush...); err == nil || !strings.Contains(err.Error(), "--yes") {
		t.Errorf("with no answer it gave %v", err)
	}
	client.RequireKeys(t, keys)

	refused := make(chan error)
	go func() {
		_, err := harness.Run("kubectl-kvcache", append(flush, "--yes")...)
		refused <- err
	}()
	hot := harness.Keys{Prefix: keys.Prefix, Count: 1, Bytes: keys.Bytes}
	for reading := true; reading; {
		select {
		case err := <-refused:
			requireMentions(t, "a flush under a reader", fmt.Sprint(err), "keep reading")
			reading = false
		case <-time.After(200 * time.Millisecond):
			client.Readable(t, hot)
		}
	}
	if left := client.Readable(t, keys); left != 1 {
		t.Errorf("%d keys are left", left)
	}

	harness.MustRun(t, "kubectl-kvcache", append(flush, "--yes")...)
	if left := client.Readable(t, keys); left > 0 {
		t.Errorf("%d keys are left", left)
	}
	neighbour.RequireKeys(t, keys)
	client.Fill(t, keys)
}
