//go:build bench

package scale

import (
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/bench/figures"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness/kubelet"
)

const (
	unrelatedObjects = 10_000
	idleSpan         = 2 * time.Minute
)

// simulated renews each Lease every 12 s, where Mooncake does so every second. Two cores cannot
// carry 200 renewals a second beside the load that is being measured.
var simulated = harness.Options{Kubelet: kubelet.Options{Nodes: nodes, LeaseDuration: 2 * time.Minute}}

// TestFootprint runs a small fleet, a large one, and a large one in a crowded cluster, each on a
// cluster of its own.
func TestFootprint(t *testing.T) {
	var smallCPU, largePeak float64
	t.Run("small", func(t *testing.T) {
		smallCPU = runBackends(t, startCluster(t, simulated), backends/10)
		figures.Record(t, "cpu_seconds_20", smallCPU)
	})
	t.Run("large", func(t *testing.T) {
		env, began := startCluster(t, simulated), time.Now()
		largeCPU := runBackends(t, env, backends)
		figures.Record(t, "cpu_seconds_200", largeCPU)
		if smallCPU > 0 {
			figures.Record(t, "growth_ratio", largeCPU/smallCPU)
		}
		runBindings(t, env)
		logRequests(t, env, began)
		largePeak = peakMiB(t, env)

		since, cpu := time.Now(), cpuSeconds(t, env)
		time.Sleep(idleSpan)
		figures.Record(t, "idle_millicores", 1000*(cpuSeconds(t, env)-cpu)/time.Since(since).Seconds())
		figures.Record(t, "collector_cpu_ratio", collectorShare(t, env))
		saveProfile(t, env, "heap")
		saveProfile(t, env, "allocs")
		largePeak = max(largePeak, restartPeak(t, env))
		figures.Record(t, "rss_mib", largePeak)

		writes := env.Writes(t, since, "")
		figures.Record(t, "idle_writes", float64(len(writes)))
		for _, write := range writes[:min(len(writes), 10)] {
			t.Log("while idle:", write)
		}
	})
	t.Run("crowded", func(t *testing.T) {
		env := startCluster(t, simulated)
		createUnrelated(t, env)
		runBackends(t, env, backends)
		runBindings(t, env)
		peak := max(peakMiB(t, env), restartPeak(t, env))
		figures.Record(t, "unrelated_rss_mib", peak)
		if largePeak > 0 {
			figures.Record(t, "unrelated_rss_ratio", peak/largePeak)
		}
	})
}

// runBackends returns the operator's CPU seconds from the creation of backends until all are Ready
// with a member on every node.
func runBackends(t *testing.T, env *harness.Env, count int) float64 {
	t.Helper()
	began, before := time.Now(), cpuSeconds(t, env)
	createBackends(t, env, "store", count)
	awaitSeries(t, env, "kvcache_operator_backend_members_mounted", "", nodes, count)
	awaitSeries(t, env, "kvcache_operator_backend_phase", string(v1alpha1.PhaseReady), 1, count)
	t.Logf("%d backends were Ready after %.0f s", count, time.Since(began).Seconds())
	return cpuSeconds(t, env) - before
}

func runBindings(t *testing.T, env *harness.Env) {
	t.Helper()
	began, api := time.Now(), env.KV.KVCacheV1alpha1()
	teams := make([]string, bindingsPerBackend)
	for i := range teams {
		teams[i] = env.CreateNamespace(t)
	}
	inParallel(t, backends, func(i int) error {
		name := nameOf("store", i)
		if _, err := api.KVCachePools().Create(t.Context(), harness.NewPool(name, name, "5Gi"), metav1.CreateOptions{}); err != nil {
			return err
		}
		for j, team := range teams {
			binding := harness.NewBinding(team, fmt.Sprint(name, "-", j), name, "256Mi")
			if _, err := api.KVCachePoolBindings(team).Create(t.Context(), binding, metav1.CreateOptions{}); err != nil {
				return err
			}
		}
		return nil
	})
	awaitSeries(t, env, "kvcache_operator_binding_ready", "", 1, backends*bindingsPerBackend)
	t.Logf("%d Bindings were Ready after %.0f s", backends*bindingsPerBackend, time.Since(began).Seconds())
	env.AwaitQuiet(t, "", 12*time.Second)
}

// restartPeak is the peak memory of a new process that lists the whole fleet and polls every store.
func restartPeak(t *testing.T, env *harness.Env) float64 {
	t.Helper()
	first := peakMiB(t, env)
	env.Operator.Restart(t)
	env.Operator.AwaitActive(t)
	env.AwaitQuiet(t, "", 20*time.Second)
	awaitSeries(t, env, "kvcache_operator_binding_ready", "", 1, backends*bindingsPerBackend)
	second := peakMiB(t, env)
	t.Logf("peak memory was %.0f MiB before a restart and %.0f MiB after it", first, second)
	return max(first, second)
}

// createUnrelated makes that many Pods and as many ConfigMaps, half of them in the store namespace.
func createUnrelated(t *testing.T, env *harness.Env) {
	t.Helper()
	namespaces := []string{env.CreateNamespace(t), harness.StoreNamespace}
	inParallel(t, unrelatedObjects, func(i int) error {
		meta := metav1.ObjectMeta{Namespace: namespaces[i%2], Name: nameOf("unrelated", i), Labels: map[string]string{"app": "unrelated"}}
		pod := &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{SchedulerName: "none", Containers: []corev1.Container{{Name: "app", Image: "app"}}}}
		if _, err := env.Kube.CoreV1().Pods(meta.Namespace).Create(t.Context(), pod, metav1.CreateOptions{}); err != nil {
			return err
		}
		configMap := &corev1.ConfigMap{ObjectMeta: meta, Data: map[string]string{"settings": strings.Repeat("x", 1024)}}
		_, err := env.Kube.CoreV1().ConfigMaps(meta.Namespace).Create(t.Context(), configMap, metav1.CreateOptions{})
		return err
	})
}
