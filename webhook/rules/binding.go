package rules

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/engine"
	"github.com/kvcache-operator/kvcache-operator/render/running"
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
		if pool != nil && binding.Spec.KeyScope != old.Spec.KeyScope {
			rules.warnOfKeyScope(&r, binding, pool)
		}
	case pool != nil:
		rules.checkPlacement(&r, binding, pool)
	case len(r.Faults) == 0:
		r.warn(poolRefPath, "there is no KVCachePool %q yet; the Binding waits for it", poolName)
	}
	if rules.checkDemand(&r, binding, old, pool); pool != nil {
		rules.warnOfSharing(&r, binding, old, pool)
	}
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
	count := 0
	for _, sibling := range rules.View.PoolsOf(name) {
		count += rules.View.CountBindings(sibling.Name)
	}
	if count >= v1alpha1.MaxBindingsPerBackend && len(rules.rivalsOf(binding, name, true)) >= v1alpha1.MaxBindingsPerBackend {
		r.refuse(field.Invalid(poolRefPath, pool.Name, fmt.Sprintf(
			"backend %s has reached the limit of %d Bindings; delete one, or use a pool on another backend", name, v1alpha1.MaxBindingsPerBackend)))
	}

	backend := rules.View.Backend(name)
	switch {
	case backend == nil:
		r.warn(poolRefPath, "the pool's KVCacheBackend %q does not exist yet; the Binding waits for it", name)
	case !hasLedger(backend):
		if holder := rules.holder(rules.rivalsOf(binding, name, true)); holder != "" {
			r.refuse(field.Invalid(poolRefPath, pool.Name, fmt.Sprintf(
				"backend %s has no tenant ledger, so it takes one Binding, and %s has it; use another backend, or ask its administrator to turn the ledger on (leader.multiTenancy: true)",
				name, holder)))
		} else {
			r.warn(ceilingPath, "is recorded but not enforced, since backend %s has no tenant ledger", name)
		}
		return
	default:
		if count > 0 && oneKeySpace(backend, rules.store(backend)) {
			r.warn(poolRefPath, "a leader of backend %s still runs without the tenant ledger; this Binding and its Pods wait until it has been replaced", name)
		}
	}

	if holder := rules.holder(rules.rivalsOf(binding, name, false)); holder != "" {
		r.refuse(field.Invalid(domainPath.Child("name"), domain.TenantID(), fmt.Sprintf(
			"%s holds this domain on backend %s; choose another name", holder, name)))
	}
}

// hasLedger goes by the spec of a managed backend, and by what the ledger has found of an external one.
func hasLedger(backend *v1alpha1.KVCacheBackend) bool {
	if backend.Managed() != nil {
		return backend.MultiTenancyEnabled()
	}
	return !backend.Status.OneKeySpace
}

// oneKeySpace is also true while a leader still runs without the ledger.
func oneKeySpace(backend *v1alpha1.KVCacheBackend, store running.Store) bool {
	return !hasLedger(backend) || store.OneKeySpace(backend)
}

// rivalsOf returns the other Bindings on a backend that want a Binding's keys.
func (rules Rules) rivalsOf(binding *v1alpha1.KVCachePoolBinding, backend string, oneKeySpace bool) []*v1alpha1.KVCachePoolBinding {
	bindings, pools := rules.View.BindingsWith(binding.Spec.Domain.TenantID()), rules.View.PoolsOf(backend)
	if oneKeySpace {
		bindings = rules.bindingsOn(backend)
	}
	return slices.DeleteFunc(bindings, func(other *v1alpha1.KVCachePoolBinding) bool {
		itself := other.Name == binding.Name && other.Namespace == binding.Namespace
		return itself || !slices.ContainsFunc(pools, func(pool *v1alpha1.KVCachePool) bool { return pool.Name == other.Spec.PoolRef.Name })
	})
}

func (rules Rules) warnOfKeyScope(r *Result, binding *v1alpha1.KVCachePoolBinding, pool *v1alpha1.KVCachePool) {
	if backend := rules.View.Backend(pool.BackendName()); backend != nil {
		rules.warnOfStaleEngines(r, engine.TargetOf(rules.Config, backend, rules.store(backend)), binding)
	}
}
