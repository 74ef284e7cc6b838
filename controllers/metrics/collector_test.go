package metrics

import (
	"context"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"
	"sigs.k8s.io/yaml"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

func objects[T any](t *testing.T, manifest string) func() []*T {
	t.Helper()
	var decoded []*T
	if err := yaml.UnmarshalStrict([]byte(manifest), &decoded); err != nil {
		t.Fatal(err)
	}
	return func() []*T { return decoded }
}

func activeCollector(t *testing.T, backends, pools, bindings string) *collector {
	t.Helper()
	c := &collector{
		backends: objects[v1alpha1.KVCacheBackend](t, backends),
		pools:    objects[v1alpha1.KVCachePool](t, pools),
		bindings: objects[v1alpha1.KVCachePoolBinding](t, bindings),
	}
	c.active.Store(true)
	return c
}

func wantScrape(t *testing.T, c *collector, want string) {
	t.Helper()
	registry := prometheus.NewRegistry()
	registry.MustRegister(c)
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	for _, family := range families {
		if _, err := expfmt.MetricFamilyToText(&text, family); err != nil {
			t.Fatal(err)
		}
	}
	got := "\n"
	for line := range strings.Lines(text.String()) {
		if sample, ok := strings.CutPrefix(line, "kvcache_operator_"); ok {
			got += sample
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("scrape (-want +got):\n%s", diff)
	}
}

func TestABackendIsExportedAsItsStatusDescribesIt(t *testing.T) {
	wantScrape(t, activeCollector(t, `
- metadata: {name: dram}
  status:
    phase: Degraded
    conditions: [{type: LeaderAvailable, status: "True", reason: Serving}]
    leader: {standbys: 2}
    capacity: {total: 4Ki, used: 1Ki}
    groups: [{name: gpu, desired: 5, mounted: 4, updated: 3}]`, "", ""), `
backend_capacity_bytes{backend="dram"} 4096
backend_condition{backend="dram",reason="Serving",status="True",type="LeaderAvailable"} 1
backend_leader_serving{backend="dram"} 1
backend_leader_standbys{backend="dram"} 2
backend_members_desired{backend="dram",group="gpu"} 5
backend_members_mounted{backend="dram",group="gpu"} 4
backend_members_updated{backend="dram",group="gpu"} 3
backend_phase{backend="dram",phase="Degraded"} 1
backend_phase{backend="dram",phase="Deleting"} 0
backend_phase{backend="dram",phase="Error"} 0
backend_phase{backend="dram",phase="Provisioning"} 0
backend_phase{backend="dram",phase="Ready"} 0
backend_used_bytes{backend="dram"} 1024
`)
}

func TestAPoolAndItsBindingExportQuotaGrantAndUsage(t *testing.T) {
	wantScrape(t, activeCollector(t, "", `
- metadata: {name: p}
  spec: {backends: [dram], quota: {total: 900}}
  status: {usage: {total: 290}}`, `
- metadata: {namespace: a, name: chat}
  spec: {poolRef: {name: p}, quota: {ceiling: 500, guaranteed: 100}, domain: {name: qwen}}
  status:
    effectiveQuota: 300
    usage: 290
    conditions: [{type: Ready, status: "False"}, {type: QuotaSaturated, status: "True"}]`), `
binding_ceiling_bytes{binding="chat",domain="qwen",namespace="a",pool="p"} 500
binding_grant_bytes{binding="chat",domain="qwen",namespace="a",pool="p"} 300
binding_guaranteed_bytes{binding="chat",domain="qwen",namespace="a",pool="p"} 100
binding_ready{binding="chat",domain="qwen",namespace="a",pool="p"} 0
binding_saturated{binding="chat",domain="qwen",namespace="a",pool="p"} 1
binding_usage_bytes{binding="chat",domain="qwen",namespace="a",pool="p"} 290
pool_quota_bytes{backend="dram",pool="p"} 900
pool_usage_bytes{backend="dram",pool="p"} 290
`)
}

func TestWhatWasNeverObservedIsAbsentAndNotZero(t *testing.T) {
	wantScrape(t, activeCollector(t, `[{metadata: {name: new}}]`, "",
		`[{metadata: {namespace: a, name: b}, spec: {poolRef: {name: p}, quota: {ceiling: 500}}}]`), `
backend_leader_serving{backend="new"} 0
backend_phase{backend="new",phase="Degraded"} 0
backend_phase{backend="new",phase="Deleting"} 0
backend_phase{backend="new",phase="Error"} 0
backend_phase{backend="new",phase="Provisioning"} 1
backend_phase{backend="new",phase="Ready"} 0
binding_ceiling_bytes{binding="b",domain="default",namespace="a",pool="p"} 500
binding_guaranteed_bytes{binding="b",domain="default",namespace="a",pool="p"} 0
binding_ready{binding="b",domain="default",namespace="a",pool="p"} 0
binding_saturated{binding="b",domain="default",namespace="a",pool="p"} 0
`)
}

func TestAReplicaThatLostTheLeaseExportsNoObjects(t *testing.T) {
	c := activeCollector(t, `[{metadata: {name: dram}}]`, "", "")
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	c.serve(ended)
	wantScrape(t, c, "\n")
}
