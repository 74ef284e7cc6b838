package leadership

import (
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/children"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

// OwnsLease reports whether the Lease is the backend's. One without an owner counts while the backend's
// masters campaign, because one of them made it.
func (o Observation) OwnsLease() bool {
	if o.Lease == nil {
		return false
	}
	if len(o.Lease.OwnerReferences) > 0 && !children.Adoptable(o.Lease, o.Backend) {
		return metav1.IsControlledBy(o.Lease, o.Backend)
	}
	adoptable := children.Adoptable(o.Lease, o.Backend) && o.Backend.DeletionTimestamp == nil
	templateElects := o.Deployment != nil && leaderrender.ElectionOf(o.Deployment.Spec.Template.Labels).Mode().Elected
	return adoptable || templateElects || o.Find(Elected) != nil
}

// SwapLease fails with a conflict if anyone has written the Lease since it was read.
func (s *Observer) SwapLease(ctx context.Context, lease *coordinationv1.Lease) error {
	written, err := s.Kube.CoordinationV1().Leases(lease.Namespace).Update(ctx, lease, metav1.UpdateOptions{})
	if err != nil {
		return fmt.Errorf("updating Lease %s: %w", lease.Name, err)
	}
	s.Caches.Leases.Wrote(written)
	return nil
}

// PolicyTimeout is how long a new backend waits for the ledger to make its policy before status names the wait.
const PolicyTimeout = 3 * time.Second

// LacksPolicy holds the Deployment back, since a master without its policy file crashes only once it has won.
func (s *Observer) LacksPolicy(o Observation) bool {
	return o.Backend.MultiTenancyEnabled() && !s.Children.ConfigMaps.Owned(o.Backend, base.PolicyName(o.Backend.Name))
}

// JustCreated reports whether a new backend is still within PolicyTimeout.
func (s *Observer) JustCreated(o Observation) bool {
	return o.IsNew() && s.Clock.Since(o.Backend.CreationTimestamp.Time) < PolicyTimeout
}
