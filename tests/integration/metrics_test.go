package integration

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
)

var metricName = regexp.MustCompile(`kvcache_operator_[a-z_]*[a-z]\b`)

func metricsScrape(t *testing.T) string {
	t.Helper()
	text, err := env.Operator.Get(t.Context(), "/metrics")
	harness.Must(t, err)
	return text
}

// metricsNamedIn requires that a file names at least one metric.
func metricsNamedIn(t *testing.T, path string) []string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(env.Root, path))
	harness.Must(t, err)
	names := metricName.FindAllString(string(content), -1)
	if len(names) == 0 {
		t.Fatalf("%s names no metric", path)
	}
	return names
}

func TestEveryMetricInTheAlertsDashboardAndManualIsExportedUntilItsObjectGoes(t *testing.T) {
	t.Parallel()
	name := harness.Name("metered")
	namespace := settledStore(t, name, v1alpha1.ElectionKubernetes)
	leader, _ := env.AwaitMaster(t, name)
	// The counters of losses begin with the first, and only a member that moves no keys is lost by its deletion.
	pods := harness.Of(t, env.Kube.CoreV1().Pods(harness.StoreNamespace))
	pods.Delete(leader)
	pods.Delete(env.Pods(t, membersBackend(t, "lossy", membersThatMoveNothing), "member")[0].Name)

	for _, path := range []string{"manifests/chart/files/alerts.yaml", "manifests/chart/files/dashboard.json", "docs/reference/monitoring.md"} {
		names := metricsNamedIn(t, path)
		harness.Eventually(t, "a sample of each metric in "+path, func() error {
			scrape := metricsScrape(t)
			if absent := slices.DeleteFunc(slices.Clone(names), func(metric string) bool {
				return regexp.MustCompile(`(?m)^` + metric + `(_bucket)?[{ ]`).MatchString(scrape)
			}); len(absent) > 0 {
				return fmt.Errorf("%v are not exported", absent)
			}
			return nil
		})
	}
	for _, sample := range []string{
		`kvcache_operator_leader_changes_total{backend="NAME"} 1`,
		`kvcache_operator_backend_members_mounted{backend="NAME",group="default"} 3`,
		`kvcache_operator_binding_grant_bytes{binding="NAME",domain="NAME",namespace="` + namespace + `",pool="NAME"} 5.36870912e+08`,
	} {
		sample = strings.ReplaceAll(sample, "NAME", name)
		harness.Eventually(t, sample, func() error {
			if !strings.Contains(metricsScrape(t), sample+"\n") {
				return errors.New("the scrape lacks it")
			}
			return nil
		})
	}

	env.Bindings(t, namespace).Delete(name)
	env.Pools(t).Delete(name)
	env.Backends(t).Delete(name)
	env.Backends(t).AwaitGone(name)
	harness.Eventually(t, "the series of deleted objects to go", func() error {
		if left := regexp.MustCompile(`.*"` + name + `".*`).FindString(metricsScrape(t)); left != "" {
			return fmt.Errorf("%s is left", left)
		}
		return nil
	})
}
