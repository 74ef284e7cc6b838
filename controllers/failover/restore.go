package failover

import (
	"context"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

// mayRestore reports whether a deleted Lease was the backend's, and names the master that leads.
// Supervised standbys need no such help: they leave a missing Lease to its holder.
func mayRestore(o leadership.Observation, deleted *coordinationv1.Lease) bool {
	if o.Lease != nil || o.Backend.DeletionTimestamp != nil {
		return false
	}
	o.Lease = deleted
	pod := o.Incumbent()
	return o.OwnsLease() && pod != nil && !leadership.Terminating(pod) && leaderrender.ElectionOf(pod.Labels).Mode().Native
}

// restoreLease puts a deleted Lease back as it was. Its holder would do so within a second, but
// Mooncake's standbys look five times a second, and the first to find none takes over.
func (h *handler) restoreLease(ctx context.Context, o leadership.Observation) error {
	deleted := h.deletedLeases.Delete(o.Backend.Name)
	if deleted == nil || !mayRestore(o, deleted) {
		return nil
	}
	lease := leaderrender.Lease(h.Config, o.Backend)
	lease.Spec = deleted.Spec
	if _, err := h.Children.Leases.Create(ctx, lease); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}
