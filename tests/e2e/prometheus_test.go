//go:build e2e

package e2e

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

// scrapeTarget brings a Pod's metrics to a loopback address.
func scrapeTarget(t *testing.T, pod corev1.Pod, port int) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if response, err := env.Request(r.Context(), pod, port, http.MethodGet, "/metrics", nil); err == nil {
			w.Header().Set("Content-Type", "text/plain; version=0.0.4")
			_, _ = w.Write(response.Body)
		}
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// startPrometheus runs the chart's rules over the operator and one leader, and returns a wait for a query to have a result.
func startPrometheus(t *testing.T, backend *harness.Backend) (await func(query string)) {
	dir := t.TempDir()
	var monitor struct {
		Spec struct {
			PodMetricsEndpoints []struct{ MetricRelabelings json.RawMessage }
		}
	}
	rendered := harness.MustRun(t, "helm", "template", env.Root+"/manifests/chart", "--set", "monitoring.podMonitors.enabled=true", "-s", "templates/monitoring.yaml")
	if err := yaml.Unmarshal([]byte(rendered), &monitor); err != nil {
		t.Fatal(err)
	}
	relabelings := strings.NewReplacer("sourceLabels", "source_labels", "targetLabel", "target_label").Replace(string(monitor.Spec.PodMetricsEndpoints[0].MetricRelabelings))
	config := fmt.Sprintf(`{global: {scrape_interval: 2s, evaluation_interval: 2s}, rule_files: [%q], scrape_configs: [
		{job_name: operator, honor_labels: true, static_configs: [{targets: [%q]}]},
		{job_name: leaders, metric_relabel_configs: %s, static_configs: [{targets: [%q], labels: {backend: %q}}]}]}`,
		env.Root+"/manifests/chart/files/alerts.yaml",
		scrapeTarget(t, env.WaitOperator(t), 8080), relabelings, scrapeTarget(t, backend.WaitServing(t), base.AdminPort), backend.Name)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err := errors.Join(err, os.WriteFile(filepath.Join(dir, "config"), []byte(config), 0o600)); err != nil {
		t.Fatal(err)
	}
	address, log := free.Addr().String(), new(bytes.Buffer)
	_ = free.Close()
	server := exec.CommandContext(t.Context(), "prometheus", "--config.file="+dir+"/config", "--storage.tsdb.path="+dir+"/data", "--web.listen-address="+address)
	server.Stderr = log
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if _ = server.Wait(); t.Failed() {
			t.Log(log)
		}
	})
	return func(query string) {
		t.Helper()
		harness.Eventually(t, query, func() error {
			response, err := http.Get("http://" + address + "/api/v1/query?query=" + url.QueryEscape(query))
			if err != nil {
				return err
			}
			defer response.Body.Close()
			var answer struct{ Data struct{ Result []any } }
			if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || len(answer.Data.Result) == 0 {
				return errors.Join(err, fmt.Errorf("no result, with status %s", response.Status))
			}
			return nil
		})
	}
}

func TestPrometheusShowsWhoEvictsAndWhoIsRefused(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "metered", harness.Capacity("32Mi"), proportional)
	pool := backend.NewPool(t, "32Mi")
	small, large := pool.NewBinding(t, "small", "2Mi"), pool.NewBinding(t, "large", "30Mi")
	small.WaitReady(t)
	large.WaitReady(t)
	await, client := startPrometheus(t, backend), small.NewClient(t)
	client.StartWriter(t).Churn(t)
	await(fmt.Sprintf(`kvcache:backend_evicted_bytes:rate5m{backend=%q, cause="memory"} == 0`, backend.Name))

	of := fmt.Sprintf(`{backend=%q, namespace=%q, binding="small"}`, backend.Name, small.Namespace)
	await("kvcache:binding_evicted_bytes:rate5m" + of + " > 0")
	await("kvcache:binding_usage:ratio" + of + " > 0.8")
	// A value larger than the grant can never be put.
	for range 3 {
		client.TryPut(t, "huge", make([]byte, 3<<20))
		await("mooncake_tenant_quota_reject_total")
	}
	client.TryPut(t, "huge", make([]byte, 3<<20))
	await("kvcache:binding_refused_puts:rate5m" + of + " > 0")
	await(fmt.Sprintf(`mooncake_tenant_quota_charged_bytes{tenant_id="small", tenant_serial=%q}`, strings.TrimPrefix(small.Get(t).Status.Tenant, "small.")))
	await(`absent({tenant_id=~".*[.].*"})`)
	await(`ALERTS{alertname="KVCachePutsRefused", binding="small"}`)
	await(`absent(kvcache:binding_evicted_bytes:rate5m{binding="large"} > 0)`)

	large.NewClient(t).TryFill(t, harness.Keys{Prefix: "large", Count: 768, Bytes: 48 << 10})
	for _, query := range []string{
		`kvcache:backend_evicted_bytes:rate5m{cause="memory"} > 0`, `kvcache:backend_evicted_bytes:rate5m{cause="quota"} > 0`,
		`kvcache:backend_refused_puts:rate5m{cause="quota"} > 0`, `kvcache:backend_refused_puts:rate5m{cause="memory"}`,
		`kvcache:backend_usage:ratio > 0.5`, `ALERTS{alertname="KVCacheStoreEvicting"}`,
	} {
		await(query)
	}
}
