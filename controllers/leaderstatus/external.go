package leaderstatus

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/status"
	"github.com/kvcache-operator/kvcache-operator/controllers/store"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// reportExternal says nothing until the address in the spec has been polled, so an operator restart changes no status.
func (h *handler) reportExternal(ctx context.Context, backend *v1alpha1.KVCacheBackend) error {
	snapshot, _ := h.Store.SnapshotOf(backend)
	admin := v1alpha1.Address(h.Config.Endpoints(backend), v1alpha1.EndpointAdmin)
	if len(snapshot.Masters) != 1 || snapshot.Masters[0].Address != admin {
		return nil
	}
	waited := unavailableFor(backend, h.Clock.Now())
	available := externalAvailable(snapshot.Masters[0], waited)
	if v1alpha1.Transient(available.Reason) {
		h.queue.AddAfter(backend.Name, leadership.NotServingTimeout-waited)
	}
	var next v1alpha1.BackendStatus
	next.Conditions = []metav1.Condition{available}
	_, err := h.writeStatus(ctx, backend, next)
	return err
}

func externalAvailable(master store.Master, waited time.Duration) metav1.Condition {
	const kind = v1alpha1.ConditionLeaderAvailable
	switch {
	case !master.Reachable:
		return status.False(kind, reasonUnreachable, fmt.Sprintf(
			"%s: %v; check the Admin address in `connection.external.endpoints`, and that the operator can reach it", master.Address, master.Err))
	case master.Serving:
		return status.True(kind, reasonServing, "the master at "+master.Address+" serves")
	case waited < leadership.NotServingTimeout:
		return status.False(kind, v1alpha1.ReasonFailingOver, "the master at "+master.Address+" is a standby, or is warming up")
	}
	return status.False(kind, reasonNotServing, "the master at "+master.Address+
		" stays a standby: point `connection.external.endpoints` at an address that follows the serving leader")
}
