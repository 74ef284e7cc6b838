package leader

import (
	"context"
	"errors"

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
	var errs []error
	for _, policy := range render.NetworkPolicies(h.Config, backend, bound) {
		_, err := h.Children.NetworkPolicies.Ensure(ctx, policy)
		errs = append(errs, err)
		rendered.Insert(policy.Name)
	}
	// A removed group's policy stays for as long as its members do.
	unwanted := func(policy metav1.Object) bool {
		_, hasMembers := h.Caches.DaemonSets.Get(policy.GetName())
		return !rendered.Has(policy.GetName()) && (!hasMembers || len(rendered) == 0)
	}
	if err := errors.Join(errs...); err != nil || !h.Children.NetworkPolicies.Unwanted(backend, unwanted) {
		return err
	}
	if err := h.Children.ConfirmSpec(ctx, backend); err != nil {
		return err
	}
	return h.Children.NetworkPolicies.Prune(ctx, backend, unwanted)
}
