package leader

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render"
)

func admitsBoundNamespaces(backend *v1alpha1.KVCacheBackend) bool {
	return backend.Managed() != nil && backend.Managed().NetworkPolicyMode() == v1alpha1.NetworkPolicyBoundNamespaces
}

func (h *handler) ensureNetworkPolicies(ctx context.Context, backend *v1alpha1.KVCacheBackend) error {
	var bound []string
	if admitsBoundNamespaces(backend) {
		for _, binding := range h.Caches.BindingsOf(backend.Name) {
			bound = append(bound, binding.Namespace)
		}
	}
	rendered := sets.New[string]()
	for _, policy := range render.NetworkPolicies(h.Config, backend, bound) {
		if _, err := h.Children.NetworkPolicies.Ensure(ctx, policy); err != nil {
			return err
		}
		rendered.Insert(policy.Name)
	}
	return h.Children.NetworkPolicies.Prune(ctx, backend, func(policy metav1.Object) bool { return !rendered.Has(policy.GetName()) })
}
