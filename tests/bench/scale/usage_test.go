//go:build bench

package scale

import (
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
)

var highWaterMark = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakMiB is the most memory that the operator's process has had resident, its own code included.
func peakMiB(t *testing.T, env *harness.Env) float64 {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", env.Operator.PID()))
	harness.Must(t, err)
	kib, err := strconv.ParseFloat(string(highWaterMark.FindSubmatch(status)[1]), 64)
	harness.Must(t, err)
	return kib / 1024
}

func cpuSeconds(t *testing.T, env *harness.Env) float64 {
	t.Helper()
	return env.Operator.Metrics(t)["process_cpu_seconds_total"].GetMetric()[0].GetCounter().GetValue()
}

// collectorShare is the part of the operator's CPU that has gone to Go's garbage collector, by the runtime's own count.
// That count is of elapsed time, so on busy cores it errs on the high side.
func collectorShare(t *testing.T, env *harness.Env) float64 {
	t.Helper()
	return env.Operator.Metrics(t)["go_cpu_classes_gc_total_cpu_seconds_total"].GetMetric()[0].GetCounter().GetValue() / cpuSeconds(t, env)
}

// saveProfile writes one of the operator's profiles to out/, for go tool pprof.
func saveProfile(t *testing.T, env *harness.Env, profile string) {
	t.Helper()
	content, err := env.Operator.Get(t.Context(), "/debug/pprof/"+profile)
	harness.Must(t, err)
	harness.Must(t, os.WriteFile(filepath.Join(env.Root, "out", "scale-"+profile+".pprof"), []byte(content), 0o644))
}

// logRequests says what the operator asked of the API server, for each backend.
func logRequests(t *testing.T, env *harness.Env, since time.Time) {
	t.Helper()
	counts := map[string]int{}
	for _, r := range env.Requests(t, since) {
		counts[fmt.Sprint(r.Verb, " ", path.Join(r.Object.Resource, r.Object.Subresource), " ", r.Response.Code)]++
	}
	for _, request := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%6.2f per backend: %s", float64(counts[request])/backends, request)
	}
}
