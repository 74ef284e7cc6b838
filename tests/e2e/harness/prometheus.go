package harness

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

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// EnginePort is where the engines of the tests serve.
const EnginePort = 8000

// scrapeTarget brings a Pod's metrics to a loopback address.
func (e *Env) scrapeTarget(t *testing.T, pod corev1.Pod, port int) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if response, err := e.Request(r.Context(), pod, port, http.MethodGet, "/metrics", nil); err == nil {
			w.Header().Set("Content-Type", "text/plain; version=0.0.4")
			_, _ = w.Write(response.Body)
		}
	}))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// StartPrometheus runs the chart's rules over the operator, one leader and any engines, and returns a wait for a query to have a result.
func (e *Env) StartPrometheus(t *testing.T, backend *Backend, engines ...corev1.Pod) (await func(query string)) {
	dir := t.TempDir()
	var monitor struct {
		Spec struct {
			PodMetricsEndpoints []struct{ MetricRelabelings json.RawMessage }
		}
	}
	rendered := MustRun(t, "helm", "template", e.Root+"/manifests/chart", "--set", "monitoring.podMonitors.enabled=true", "-s", "templates/monitoring.yaml")
	if err := yaml.Unmarshal([]byte(rendered), &monitor); err != nil {
		t.Fatal(err)
	}
	relabelings := strings.NewReplacer("sourceLabels", "source_labels", "targetLabel", "target_label").Replace(string(monitor.Spec.PodMetricsEndpoints[0].MetricRelabelings))
	var targets []string
	for _, pod := range engines {
		targets = append(targets, fmt.Sprintf("{targets: [%q], labels: {namespace: %q, pod: %q, binding: %q}}",
			e.scrapeTarget(t, pod, EnginePort), pod.Namespace, pod.Name, pod.Annotations[v1alpha1.AnnotationBinding]))
	}
	config := fmt.Sprintf(`{global: {scrape_interval: 2s, evaluation_interval: 2s}, rule_files: [%q], scrape_configs: [
		{job_name: operator, honor_labels: true, static_configs: [{targets: [%q]}]},
		{job_name: leaders, metric_relabel_configs: %s, static_configs: [{targets: [%q], labels: {backend: %q}}]},
		{job_name: engines, static_configs: [%s]}]}`,
		e.Root+"/manifests/chart/files/alerts.yaml",
		e.scrapeTarget(t, e.WaitOperator(t), 8080), relabelings, e.scrapeTarget(t, backend.WaitServing(t), base.AdminPort), backend.Name, strings.Join(targets, ","))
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
		Eventually(t, query, func() error {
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
