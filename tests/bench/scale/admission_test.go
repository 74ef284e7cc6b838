//go:build bench

package scale

import (
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/tests/bench/figures"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
)

// TestAdmission compares the median time to create a backend, in alternating rounds, beside a full fleet.
func TestAdmission(t *testing.T) {
	const rounds, createsPerRound = 5, 60
	env := startCluster(t, harness.Options{WithoutControllers: true})
	idleHandlers(t, env)
	createBackends(t, env, "fleet", backends)

	var with, without []float64
	measure := func(milliseconds *[]float64) {
		for range createsPerRound {
			backend, began := harness.NewBackend(harness.Name("timed")), time.Now()
			_, err := env.KV.KVCacheV1alpha1().KVCacheBackends().Create(t.Context(), backend, metav1.CreateOptions{})
			*milliseconds = append(*milliseconds, 1000*time.Since(began).Seconds())
			harness.Must(t, err)
		}
	}
	for range rounds {
		measure(&with)
		env.WithoutWebhooks(t, func() { measure(&without) })
	}
	figures.Record(t, "admission_ms", median(with))
	figures.Record(t, "admission_baseline_ms", median(without))
	figures.Record(t, "admission_ratio", median(with)/median(without))
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }
