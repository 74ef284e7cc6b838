//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

func TestPrometheusShowsWhoEvictsAndWhoIsRefused(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "metered", harness.Capacity("32Mi"), proportional)
	pool := backend.NewPool(t, "32Mi")
	small, large := pool.NewBinding(t, "small", "2Mi"), pool.NewBinding(t, "large", "30Mi")
	small.WaitReady(t)
	large.WaitReady(t)
	await, client := env.StartPrometheus(t, backend), small.NewClient(t)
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
