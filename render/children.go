package render

import (
	"slices"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// Children returns all that the handlers make for a settled backend, given the quotas of its tenants
// and the namespaces of its Bindings. An external backend has no children.
func Children(cfg Config, backend *v1alpha1.KVCacheBackend, quotas map[string]int64, boundNamespaces []string) []Object {
	if backend.Managed() == nil {
		return nil
	}
	var children []Object
	if backend.MultiTenancyEnabled() {
		children = append(children, Policy(cfg, backend, quotas))
	}
	children = slices.Concat(children, Leader(cfg, backend), Members(cfg, backend))
	for _, policy := range NetworkPolicies(cfg, backend, boundNamespaces) {
		children = append(children, policy)
	}
	return children
}
