//go:build bench

// Package scale measures the operator with hundreds of backends. The control plane is real; nodes
// and stores are the simulated ones of the integration tests.
package scale

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	dto "github.com/prometheus/client_model/go"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
)

const (
	backends           = 200
	bindingsPerBackend = 10
	nodes              = 5

	// workers is the operator's concurrency in each handler, and that of every loop here.
	workers = 8

	patience = 20 * time.Minute
)

func startCluster(t *testing.T, options harness.Options) *harness.Env {
	t.Helper()
	options.OperatorArgs = []string{"--pprof", fmt.Sprint("--workers=", workers)}
	env, err := harness.Start(options)
	harness.Must(t, err)
	t.Cleanup(func() { harness.Must(t, env.Stop(t.Failed())) })
	env.Operator.AwaitActive(t)
	return env
}

func inParallel(t *testing.T, count int, do func(i int) error) {
	t.Helper()
	var group errgroup.Group
	group.SetLimit(workers)
	for i := range count {
		group.Go(func() error { return do(i) })
	}
	harness.Must(t, group.Wait())
}

func nameOf(prefix string, i int) string { return fmt.Sprintf("%s-%04d", prefix, i) }

func createBackends(t *testing.T, env *harness.Env, prefix string, count int) {
	t.Helper()
	inParallel(t, count, func(i int) error {
		_, err := env.KV.KVCacheV1alpha1().KVCacheBackends().Create(t.Context(), harness.NewBackend(nameOf(prefix, i)), metav1.CreateOptions{})
		return err
	})
}

// awaitSeries waits until that many of the operator's series of a metric have a value, and, if
// label is not empty, a label with that value. It scrapes seldom, since a scrape is work too.
func awaitSeries(t *testing.T, env *harness.Env, metric, label string, value float64, want int) {
	t.Helper()
	got := 0
	err := wait.PollUntilContextTimeout(t.Context(), 5*time.Second, patience, false, func(context.Context) (bool, error) {
		got = 0
		for _, series := range env.Operator.Metrics(t)[metric].GetMetric() {
			labelled := slices.ContainsFunc(series.GetLabel(), func(pair *dto.LabelPair) bool { return label == "" || pair.GetValue() == label })
			if labelled && series.GetGauge().GetValue() == value {
				got++
			}
		}
		return got == want, nil
	})
	if err != nil {
		t.Fatalf("%d of %d series of %s reached %g: %v", got, want, metric, value, err)
	}
}
