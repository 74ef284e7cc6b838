// Package render turns a spec into Kubernetes objects. It is pure: it reads no cluster and no clock.
package render

import (
	"slices"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/leader"
	"github.com/kvcache-operator/kvcache-operator/render/member"
	"github.com/kvcache-operator/kvcache-operator/render/network"
	"github.com/kvcache-operator/kvcache-operator/render/running"
)

// Children returns all that the handlers make for a new backend, but for its records, given the quotas of its
// tenants and the namespaces of its Bindings. An external backend has no children.
func Children(cfg base.Config, backend *v1alpha1.KVCacheBackend, quotas map[string]int64, boundNamespaces []string) []base.Object {
	if backend.Managed() == nil {
		return nil
	}
	var children []base.Object
	if backend.MultiTenancyEnabled() {
		children = append(children, leader.Policy(cfg, backend, quotas))
	}
	children = slices.Concat(children, leader.Children(cfg, backend), member.Children(cfg, backend))
	for _, policy := range network.Policies(cfg, backend, running.Store{}, network.Clients{Namespaces: boundNamespaces}) {
		children = append(children, policy)
	}
	return children
}
