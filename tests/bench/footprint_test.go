//go:build bench

package bench

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/bench/figures"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

// TestSupervisorFootprint measures a supervisor's memory, and the Lease requests that the API server
// counts with a leader and one standby, less those that it counts without them.
func TestSupervisorFootprint(t *testing.T) {
	env := harness.Connect(t)
	if err := env.WaitSwept(); err != nil {
		t.Fatal(err)
	}
	idle := leaseRequestRates(t, env)
	backend := env.NewBackend(t, "footprint", harness.Election(v1alpha1.ElectionSupervisor, 2))
	leader := backend.WaitServing(t)
	backend.WaitStandbys(t, 1)
	backend.WaitReady(t)
	busy := leaseRequestRates(t, env)

	// A settled leader only writes, and a standby only reads.
	figures.Record(t, "supervisor_leader_requests_per_second", busy["PUT"]-idle["PUT"])
	figures.Record(t, "supervisor_standby_requests_per_second", busy["GET"]-idle["GET"])
	figures.Record(t, "supervisor_resident_mib", supervisorMemory(t, env, leader, "VmRSS"))
	figures.Record(t, "supervisor_anonymous_mib", supervisorMemory(t, env, leader, "RssAnon"))
}

func leaseRequestRates(t *testing.T, env *harness.Env) map[string]float64 {
	t.Helper()
	const window = 20 * time.Second
	start, before := time.Now(), leaseRequests(t, env)
	time.Sleep(window)
	elapsed, rates := time.Since(start), leaseRequests(t, env)
	for verb := range rates {
		rates[verb] = (rates[verb] - before[verb]) / elapsed.Seconds()
	}
	return rates
}

// leaseRequests returns the API server's counts by verb.
func leaseRequests(t *testing.T, env *harness.Env) map[string]float64 {
	t.Helper()
	text, err := env.Kube.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(bytes.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	counts := map[string]float64{}
	for _, metric := range families["apiserver_request_total"].GetMetric() {
		labels := map[string]string{}
		for _, label := range metric.GetLabel() {
			labels[label.GetName()] = label.GetValue()
		}
		if labels["resource"] == "leases" {
			counts[labels["verb"]] += metric.GetCounter().GetValue()
		}
	}
	return counts
}

func supervisorMemory(t *testing.T, env *harness.Env, pod corev1.Pod, field string) float64 {
	t.Helper()
	return processMemory(t, env, pod, "kvcache-supervisor", field)
}

// processMemory returns a field of /proc/PID/status in MiB.
func processMemory(t *testing.T, env *harness.Env, pod corev1.Pod, program, field string) float64 {
	t.Helper()
	status := env.Exec(t, pod, "sh", "-c", "cat /proc/$(pidof "+program+")/status")
	_, rest, _ := strings.Cut(status, field+":")
	var kibibytes float64
	if _, err := fmt.Sscan(rest, &kibibytes); err != nil {
		t.Fatalf("no %s in %q: %v", field, status, err)
	}
	return kibibytes / 1024
}
