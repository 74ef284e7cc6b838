package manifests

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
)

type ruleFile struct {
	Groups []struct {
		Rules []struct{ Alert string }
	}
}

func TestEveryAlertFiresWhenItShouldAndOnlyThen(t *testing.T) {
	t.Parallel()
	const cases = "testdata/alerts_test.yaml"
	_, err := run(t, "promtool", "test", "rules", cases)
	harness.Must(t, err)

	tested, err := os.ReadFile(cases)
	harness.Must(t, err)
	for _, rule := range ofKind[struct{ Spec ruleFile }](t, render(t, everything), "PrometheusRule")[0].Spec.Groups[0].Rules {
		if !strings.Contains(string(tested), "alertname: "+rule.Alert+"\n") {
			t.Errorf("no case in %s makes %s fire", cases, rule.Alert)
		}
	}
}

func TestEveryDashboardQueryIsValidPromQL(t *testing.T) {
	t.Parallel()
	var dashboard struct {
		Panels []struct {
			Targets []struct{ Expr string }
		}
	}
	shipped := ofKind[corev1.ConfigMap](t, render(t, everything), "ConfigMap")[0].Data["kvcache-operator.json"]
	harness.Must(t, json.Unmarshal([]byte(shipped), &dashboard))

	var rules []string
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			rules = append(rules, fmt.Sprintf("{record: query%d, expr: %q}", len(rules), strings.ReplaceAll(target.Expr, "$__rate_interval", "5m")))
		}
	}
	if len(rules) == 0 {
		t.Fatal("the dashboard has no query")
	}
	file := filepath.Join(t.TempDir(), "queries.yaml")
	harness.Must(t, os.WriteFile(file, []byte("groups: [{name: dashboard, rules: ["+strings.Join(rules, ",")+"]}]"), 0o600))
	_, err := run(t, "promtool", "check", "rules", file)
	harness.Must(t, err)
}

func TestTheServiceMonitorScrapesOnlyTheMetricsService(t *testing.T) {
	t.Parallel()
	type serviceMonitor struct {
		Spec struct {
			Selector  metav1.LabelSelector
			Endpoints []struct{ Port string }
		}
	}
	manifest := render(t, everything)
	monitor := ofKind[serviceMonitor](t, manifest, "ServiceMonitor")[0].Spec
	var scraped []string
	for _, service := range ofKind[corev1.Service](t, manifest, "Service") {
		if labels.SelectorFromSet(monitor.Selector.MatchLabels).Matches(labels.Set(service.Labels)) {
			scraped = append(scraped, service.Name+":"+service.Spec.Ports[0].Name)
		}
	}
	if want := "kvcache-operator-metrics:" + monitor.Endpoints[0].Port; len(scraped) != 1 || scraped[0] != want {
		t.Errorf("it selects %v, want only %s", scraped, want)
	}
}
