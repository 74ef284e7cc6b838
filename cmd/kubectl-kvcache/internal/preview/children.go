package preview

import (
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render"
	"github.com/kvcache-operator/kvcache-operator/webhook/rules"
)

// Children returns what the operator would settle on for the admitted objects.
func Children(config render.Config, objects rules.Objects) []render.Object {
	var children []render.Object
	for _, backend := range objects.Backends {
		if backend.Managed() != nil {
			children = append(children, childrenOf(config, backend, objects)...)
		}
	}
	return children
}

func childrenOf(config render.Config, backend *v1alpha1.KVCacheBackend, objects rules.Objects) []render.Object {
	ceilings := map[string]int64{}
	var namespaces []string
	for _, pool := range objects.PoolsOf(backend.Name) {
		for _, binding := range objects.BindingsOf(pool.Name) {
			ceilings[binding.Spec.Domain.TenantID()] = binding.Spec.Quota.Ceiling.Value()
			namespaces = append(namespaces, binding.Namespace)
		}
	}
	var children []render.Object
	if backend.MultiTenancyEnabled() {
		children = append(children, render.Policy(config, backend, ceilings))
	}
	children = append(children, render.Leader(config, backend)...)
	children = append(children, render.Members(config, backend)...)
	for _, policy := range render.NetworkPolicies(config, backend, namespaces) {
		children = append(children, policy)
	}
	return children
}
