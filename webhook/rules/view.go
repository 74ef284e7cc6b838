package rules

import (
	"cmp"
	"slices"
	"strings"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// View is what the rules may know of other objects. It may include the object under judgement.
// The rules change nothing that it returns.
type View interface {
	// Backend returns nil if there is no such backend.
	Backend(name string) *v1alpha1.KVCacheBackend
	// AllBackends returns every backend.
	AllBackends() []*v1alpha1.KVCacheBackend
	// Pool returns nil if there is no such pool.
	Pool(name string) *v1alpha1.KVCachePool
	// PoolsOf returns the pools that name a backend.
	PoolsOf(backend string) []*v1alpha1.KVCachePool
	// Binding returns nil if there is no such Binding.
	Binding(namespace, name string) *v1alpha1.KVCachePoolBinding
	// BindingsOf returns the Bindings that name a pool.
	BindingsOf(pool string) []*v1alpha1.KVCachePoolBinding
	// CountBindings and BindingsWith answer for a large pool without listing it. The domain may be on any backend.
	CountBindings(pool string) int
	BindingsWith(domain string) []*v1alpha1.KVCachePoolBinding
}

// Objects is a View of a fixed set of objects, such as those in a file.
type Objects struct {
	Backends []*v1alpha1.KVCacheBackend
	Pools    []*v1alpha1.KVCachePool
	Bindings []*v1alpha1.KVCachePoolBinding
}

// Backend implements View.
func (o Objects) Backend(name string) *v1alpha1.KVCacheBackend {
	return first(o.Backends, func(b *v1alpha1.KVCacheBackend) bool { return b.Name == name })
}

// AllBackends implements View.
func (o Objects) AllBackends() []*v1alpha1.KVCacheBackend { return o.Backends }

// Pool implements View.
func (o Objects) Pool(name string) *v1alpha1.KVCachePool {
	return first(o.Pools, func(p *v1alpha1.KVCachePool) bool { return p.Name == name })
}

// PoolsOf implements View.
func (o Objects) PoolsOf(backend string) []*v1alpha1.KVCachePool {
	return slices.DeleteFunc(slices.Clone(o.Pools), func(p *v1alpha1.KVCachePool) bool { return p.BackendName() != backend })
}

// BindingsOf implements View.
func (o Objects) BindingsOf(pool string) []*v1alpha1.KVCachePoolBinding {
	return slices.DeleteFunc(slices.Clone(o.Bindings), func(b *v1alpha1.KVCachePoolBinding) bool { return b.Spec.PoolRef.Name != pool })
}

// CountBindings implements View.
func (o Objects) CountBindings(pool string) int { return len(o.BindingsOf(pool)) }

// BindingsWith implements View.
func (o Objects) BindingsWith(domain string) []*v1alpha1.KVCachePoolBinding {
	return slices.DeleteFunc(slices.Clone(o.Bindings), func(b *v1alpha1.KVCachePoolBinding) bool { return b.Spec.Domain.TenantID() != domain })
}

// Binding implements View.
func (o Objects) Binding(namespace, name string) *v1alpha1.KVCachePoolBinding {
	return first(o.Bindings, func(b *v1alpha1.KVCachePoolBinding) bool { return b.Namespace == namespace && b.Name == name })
}

func first[T any](list []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(list, match); i >= 0 {
		return list[i]
	}
	return nil
}

// bindingsOn returns the Bindings of all of a backend's pools.
func (rules Rules) bindingsOn(backend string) []*v1alpha1.KVCachePoolBinding {
	var all []*v1alpha1.KVCachePoolBinding
	for _, pool := range rules.View.PoolsOf(backend) {
		all = append(all, rules.View.BindingsOf(pool.Name)...)
	}
	return all
}

// holder names the oldest of some Bindings that still exists, or returns "" if none does.
// It looks each up again, since a list may lag behind a deletion.
func (rules Rules) holder(bindings []*v1alpha1.KVCachePoolBinding) string {
	oldestFirst := slices.SortedFunc(slices.Values(bindings), func(a, b *v1alpha1.KVCachePoolBinding) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time),
			cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	binding := first(oldestFirst, func(b *v1alpha1.KVCachePoolBinding) bool {
		current := rules.View.Binding(b.Namespace, b.Name)
		return current != nil && current.UID == b.UID
	})
	if binding == nil {
		return ""
	}
	name := "Binding " + strings.TrimPrefix(binding.Namespace+"/"+binding.Name, "/")
	if binding.DeletionTimestamp != nil {
		name += " (still being released)"
	}
	return name
}
