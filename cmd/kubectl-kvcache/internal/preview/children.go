package preview

import (
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/webhook/rules"
)

// Children returns what the operator would settle on for the admitted objects.
func Children(config base.Config, objects rules.Objects) []base.Object {
	var children []base.Object
	for _, backend := range objects.Backends {
		children = append(children, childrenOf(config, backend, objects)...)
	}
	return children
}

func childrenOf(config base.Config, backend *v1alpha1.KVCacheBackend, objects rules.Objects) []base.Object {
	ceilings := map[string]int64{}
	var namespaces []string
	for _, pool := range objects.PoolsOf(backend.Name) {
		for _, binding := range objects.BindingsOf(pool.Name) {
			ceilings[binding.Spec.Domain.TenantID()] = binding.Spec.Quota.Ceiling.Value()
			namespaces = append(append(namespaces, binding.Namespace), binding.Spec.SharedWith...)
		}
	}
	return render.Children(config, backend, ceilings, namespaces)
}
