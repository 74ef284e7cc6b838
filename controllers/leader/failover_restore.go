package leader

import (
	"context"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

// mayRestore reports whether a deleted Lease was the backend's, and names the master that leads.
// Supervised standbys need no such help: they leave a missing Lease to its holder.
func (o observation) mayRestore(deleted *coordinationv1.Lease) bool {
	if o.lease != nil || o.backend.DeletionTimestamp != nil {
		return false
	}
	o.lease = deleted
	pod := o.incumbent()
	return o.ownsLease() && pod != nil && !terminating(pod) && leaderrender.ElectionOf(pod.Labels).Mode().Native
}

// restoreLease puts a deleted Lease back as it was. Its holder would do so within a second, but
// Mooncake's standbys look five times a second, and the first to find none takes over.
func (h *failoverHandler) restoreLease(ctx context.Context, o observation) error {
	deleted := h.deletedLeases.Delete(o.backend.Name)
	if deleted == nil || !o.mayRestore(deleted) {
		return nil
	}
	lease := leaderrender.Lease(h.Config, o.backend)
	lease.Spec = deleted.Spec
	if _, err := h.Children.Leases.Create(ctx, lease); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}
