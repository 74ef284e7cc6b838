package rules

import (
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// Pool judges a KVCachePool.
func (rules Rules) Pool(pool, old *v1alpha1.KVCachePool) Result {
	r := ratchet(pool, old, rules.checkPool)
	rules.checkAllowedNamespaces(&r, pool, old)
	path := specPath.Child("backends").Index(0)
	if old != nil {
		immutable(&r, path, pool.BackendName(), old.BackendName(), "create another pool instead")
		return r
	}
	checkObjectName(&r, path, pool.BackendName())
	if len(r.Faults) > 0 {
		return r
	}
	switch backend := rules.View.Backend(pool.BackendName()); {
	case backend == nil:
		r.warn(path, "there is no KVCacheBackend %q yet; the pool waits for it", pool.BackendName())
	case backend.DeletionTimestamp != nil:
		r.warn(path, "KVCacheBackend %q is being deleted", backend.Name)
	}
	return r
}

func (rules Rules) checkPool(r *Result, pool *v1alpha1.KVCachePool) {
	path, total := specPath.Child("quota", "total"), pool.Spec.Quota.Total
	if !checkSize(r, path, total, mebibyte) {
		return
	}
	above := 0
	for _, binding := range rules.View.BindingsOf(pool.Name) {
		if ceiling := binding.Spec.Quota.Ceiling; ceiling.Cmp(total) > 0 {
			above++
		}
	}
	if above > 0 {
		r.warn(path, "%s is below the ceiling of %d of the pool's Bindings, whose quota falls to it", &total, above)
	}
}
