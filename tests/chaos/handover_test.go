//go:build chaos

package chaos

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

// Two tenants churn at their quota, so that memory changes hands up to the instant of each fence. A
// third holds still, and must keep every key.
func TestHandoversUnderChurnNeverCorrupt(t *testing.T) {
	count, err := strconv.Atoi(cmp.Or(os.Getenv("CHAOS_HANDOVERS"), "30"))
	if err != nil || count < 1 {
		t.Fatalf("CHAOS_HANDOVERS is %q, and must be a positive number", os.Getenv("CHAOS_HANDOVERS"))
	}
	seed, _ := settings(t)
	t.Logf("seed %d, for %d hand-overs", seed, count)
	env, dice := harness.Connect(t), rand.New(rand.NewPCG(seed, 0))
	backend := env.NewBackend(t, "handover", harness.KeepCache(3), harness.Capacity("256Mi"), func(b *v1alpha1.KVCacheBackend) {
		// A key that was just read cannot be evicted for this long.
		b.Leader().ExtraArgs = []string{"-default_kv_lease_ttl=2000"}
	})
	backend.ForbidTwoMasters(t)
	_, still := backend.NewTenant(t, "still")
	keys := harness.Keys{Prefix: "still", Count: 200, Bytes: 16 << 10}
	still.Fill(t, keys)
	writers := []*harness.Writer{startChurn(t, backend, "red"), startChurn(t, backend, "blue")}

	for number := 1; number <= count && !t.Failed(); number++ {
		name, cause := "a deleted Pod", backend.DeleteLeader(t)
		switch dice.IntN(25) {
		case 0:
			name, cause = "an edit", func(corev1.Pod) {
				backend.Edit(t, func(b *v1alpha1.KVCacheBackend) {
					b.Leader().ExtraEnv = []corev1.EnvVar{{Name: "EDIT", Value: strconv.Itoa(number)}}
				})
			}
		case 1:
			name, cause = "a stalled API server", func(corev1.Pod) { env.StallAPIServer(t, 9*time.Second) }
		}
		outcome := backend.HandOver(t, cause)
		t.Logf("%d: %s: %d keys in %s", number, name, outcome.Keys, outcome.Duration.Duration)
		for _, writer := range writers {
			if report := writer.WaitWriting(t); report.Wrong > 0 {
				t.Fatalf("%d reads gave wrong bytes", report.Wrong)
			}
		}
		still.RequireKeys(t, keys)
	}
	for _, writer := range writers {
		report := writer.Report(t)
		if t.Logf("%d verified reads, %d wrong", report.Hits, report.Wrong); report.Hits == 0 {
			t.Error("no read was verified")
		}
	}
}

// startChurn returns once the tenant has reached its quota, or where Mooncake 0.3.14 holds it.
func startChurn(t *testing.T, backend *harness.Backend, tenant string) *harness.Writer {
	const quota = 12 << 20
	binding := backend.NewPool(t, "64Mi").NewBinding(t, tenant, strconv.Itoa(quota))
	binding.WaitReady(t)
	writer := binding.NewClient(t).StartWriter(t)
	writer.Churn(t)
	harness.Eventually(t, tenant+" to reach its quota", func() error {
		if charged := binding.Charged(t); charged < quota*85/100 {
			return fmt.Errorf("it is charged %d", charged)
		}
		return nil
	})
	return writer
}
