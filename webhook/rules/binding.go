package rules

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

var (
	poolRefPath = specPath.Child("poolRef", "name")
	ceilingPath = specPath.Child("quota", "ceiling")
	domainPath  = specPath.Child("domain")
)

// Binding judges a KVCachePoolBinding.
func (rules Rules) Binding(binding, old *v1alpha1.KVCachePoolBinding) Result {
	var r Result
	poolName, domain := binding.Spec.PoolRef.Name, binding.Spec.Domain
	if old == nil {
		checkObjectName(&r, poolRefPath, poolName)
	}
	var pool *v1alpha1.KVCachePool
	if len(r.Faults) == 0 {
		pool = rules.View.Pool(poolName)
	}
	r.add(ratchet(binding, old, func(r *Result, binding *v1alpha1.KVCachePoolBinding) { checkBinding(r, binding, pool) }))

	switch {
	case old != nil:
		const recreate = "delete the Binding and create another"
		immutable(&r, poolRefPath, poolName, old.Spec.PoolRef.Name, recreate)
		immutable(&r, domainPath.Child("name"), domain.TenantID(), old.Spec.Domain.TenantID(), recreate)
		immutable(&r, domainPath.Child("blockSize"), domain.BlockSize, old.Spec.Domain.BlockSize, recreate)
		immutable(&r, domainPath.Child("dtype"), domain.DType, old.Spec.Domain.DType, recreate)
	case pool != nil:
		rules.checkPlacement(&r, binding, pool)
	case len(r.Faults) == 0:
		r.warn(poolRefPath, "there is no KVCachePool %q yet; the Binding waits for it", poolName)
	}
	rules.checkSharing(&r, binding, old, pool)
	return r
}

func checkBinding(r *Result, binding *v1alpha1.KVCachePoolBinding, pool *v1alpha1.KVCachePool) {
	if dtype := binding.Spec.Domain.DType; strings.EqualFold(dtype, "auto") {
		r.refuse(field.Invalid(domainPath.Child("dtype"), dtype,
			"two engines could resolve it differently and misread each other's blocks; name the type, such as bfloat16"))
	}
	checkGuarantee(r, binding.Spec.Quota)
	ceiling := binding.Spec.Quota.Ceiling
	if !checkSize(r, ceilingPath, ceiling, mebibyte) || pool == nil {
		return
	}
	if total := pool.Spec.Quota.Total; ceiling.Cmp(total) > 0 {
		r.refuse(field.Invalid(ceilingPath, ceiling.String(), fmt.Sprintf(
			"is above the %s that pool %s offers; lower it, or ask the pool's administrator to raise its quota.total", &total, pool.Name)))
	}
}

// checkPlacement decides whether the pool's backend can take one more Binding.
func (rules Rules) checkPlacement(r *Result, binding *v1alpha1.KVCachePoolBinding, pool *v1alpha1.KVCachePool) {
	if pool.DeletionTimestamp != nil {
		r.warn(poolRefPath, "KVCachePool %q is being deleted", pool.Name)
	}
	name, domain := pool.BackendName(), binding.Spec.Domain
	pools, count := sets.New[string](), 0
	for _, sibling := range rules.View.PoolsOf(name) {
		pools.Insert(sibling.Name)
		count += rules.View.CountBindings(sibling.Name)
	}
	othersAmong := func(bindings []*v1alpha1.KVCachePoolBinding) []*v1alpha1.KVCachePoolBinding {
		return slices.DeleteFunc(bindings, func(other *v1alpha1.KVCachePoolBinding) bool {
			itself := other.Name == binding.Name && other.Namespace == binding.Namespace
			return itself || !pools.Has(other.Spec.PoolRef.Name)
		})
	}
	if count >= v1alpha1.MaxBindingsPerBackend && len(othersAmong(rules.bindingsOn(name))) >= v1alpha1.MaxBindingsPerBackend {
		r.refuse(field.Invalid(poolRefPath, pool.Name, fmt.Sprintf(
			"backend %s has reached the limit of %d Bindings; delete one, or use a pool on another backend", name, v1alpha1.MaxBindingsPerBackend)))
	}

	backend := rules.View.Backend(name)
	switch {
	case backend == nil:
		r.warn(poolRefPath, "the pool's KVCacheBackend %q does not exist yet; the Binding waits for it", name)
	case !hasLedger(backend, pool):
		if holder := rules.holder(othersAmong(rules.bindingsOn(name))); holder != "" {
			r.refuse(field.Invalid(poolRefPath, pool.Name, fmt.Sprintf(
				"backend %s has no tenant ledger, so it takes one Binding, and %s has it; use another backend, or ask its administrator to turn the ledger on (leader.multiTenancy: true)",
				name, holder)))
		} else {
			r.warn(ceilingPath, "is recorded but not enforced, since backend %s has no tenant ledger", name)
		}
		return
	default:
		checkRetiredShape(r, backend, domain)
	}

	if holder := rules.holder(othersAmong(rules.View.BindingsWith(domain.TenantID()))); holder != "" {
		r.refuse(field.Invalid(domainPath.Child("name"), domain.TenantID(), fmt.Sprintf(
			"%s holds this domain on backend %s; choose another name", holder, name)))
	}
}

// hasLedger goes by the spec of a managed backend, and by what the pool reports of an external one.
func hasLedger(backend *v1alpha1.KVCacheBackend, pool *v1alpha1.KVCachePool) bool {
	if backend.Managed() != nil {
		return backend.MultiTenancyEnabled()
	}
	ledger := meta.FindStatusCondition(pool.Status.Conditions, v1alpha1.ConditionQuotaLedgerAvailable)
	return ledger == nil || ledger.Reason != v1alpha1.ReasonNotEnforced
}

func checkRetiredShape(r *Result, backend *v1alpha1.KVCacheBackend, domain v1alpha1.Domain) {
	if backend.Status.Ledger == nil {
		return
	}
	for _, retired := range backend.Status.Ledger.Retired {
		if retired.TenantID() == domain.TenantID() && (retired.BlockSize != domain.BlockSize || retired.DType != domain.DType) {
			r.refuse(field.Invalid(domainPath.Child("name"), domain.TenantID(), fmt.Sprintf(
				"this retired domain may still hold blocks of blockSize %d and dtype %q on backend %s; use those, or another name",
				retired.BlockSize, retired.DType, backend.Name)))
		}
	}
}
