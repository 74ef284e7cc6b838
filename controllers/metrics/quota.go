package metrics

import (
	"cmp"

	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

var (
	poolQuota = gauge("pool_quota_bytes", "A pool's total quota.", "pool", "backend")
	poolUsage = gauge("pool_usage_bytes", "Memory charged to a pool's domains.", "pool", "backend")

	bindingLabels    = []string{"namespace", "binding", "pool", "domain"}
	bindingCeiling   = gauge("binding_ceiling_bytes", "The quota that a Binding asks for.", bindingLabels...)
	bindingGuarantee = gauge("binding_guaranteed_bytes", "The floor that a Binding asks for under its grant, or 0.", bindingLabels...)
	bindingGrant     = gauge("binding_grant_bytes", "The quota that the leader grants a Binding's domain.", bindingLabels...)
	bindingUsage     = gauge("binding_usage_bytes", "Memory charged to a Binding's domain.", bindingLabels...)
	bindingReady     = gauge("binding_ready", "1 while a Binding is Ready.", bindingLabels...)
	bindingSaturated = gauge("binding_saturated", "1 while a domain is at its grant, where each put evicts its own keys.", bindingLabels...)
)

func collectPool(out chan<- prometheus.Metric, pool *v1alpha1.KVCachePool) {
	s := series{out: out, labels: []string{pool.Name, pool.BackendName()}}
	s.bytes(poolQuota, &pool.Spec.Quota.Total)
	if pool.Status.Usage != nil {
		s.bytes(poolUsage, &pool.Status.Usage.Total)
	}
}

func collectBinding(out chan<- prometheus.Metric, binding *v1alpha1.KVCachePoolBinding) {
	s := series{out: out, labels: []string{binding.Namespace, binding.Name, binding.Spec.PoolRef.Name, binding.Spec.Domain.TenantID()}}
	status := &binding.Status
	s.bytes(bindingCeiling, &binding.Spec.Quota.Ceiling)
	s.bytes(bindingGuarantee, cmp.Or(binding.Spec.Quota.Guaranteed, new(resource.Quantity)))
	s.bytes(bindingGrant, status.EffectiveQuota)
	s.bytes(bindingUsage, status.Usage)
	s.flag(bindingReady, meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady))
	s.flag(bindingSaturated, meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionQuotaSaturated))
}
