package lifecycle

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/children"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/finalizer"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// leavesStoreRunning reports whether a backend is being deleted with --cascade=orphan.
func (h *handler) leavesStoreRunning(backend *v1alpha1.KVCacheBackend) bool {
	_, seen := h.orphaning.Load(backend.UID)
	deployment, found := h.Caches.Deployments.Get(base.LeaderName(backend.Name))
	alreadyOrphaned := found && children.Adoptable(deployment, backend)
	return seen || alreadyOrphaned || slices.Contains(backend.Finalizers, metav1.FinalizerOrphanDependents)
}

// disown lets such a backend go at once. Nothing is taken from its pools, so they do not hold it.
func (h *handler) disown(ctx context.Context, backend *v1alpha1.KVCacheBackend) error {
	// The removal of the first brings the pass that removes the second.
	for _, name := range []string{v1alpha1.FinalizerDiskCleanup, v1alpha1.Finalizer} {
		if slices.Contains(backend.Finalizers, name) {
			return finalizer.Remove(ctx, h.Client.KVCacheV1alpha1().KVCacheBackends(), h.Caches.Backends, backend, name)
		}
	}
	return nil
}
