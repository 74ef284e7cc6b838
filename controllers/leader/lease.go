package leader

import (
	"context"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/children"
	"github.com/kvcache-operator/kvcache-operator/controllers/leader/election"
	"github.com/kvcache-operator/kvcache-operator/controllers/leader/rollout"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

// mayCreateLease leaves a deleted Lease for a running master to make again. A blank one would let a standby win beside it.
func (o observation) mayCreateLease() bool {
	return o.lease == nil && o.find(func(pod *corev1.Pod) bool { return elected(pod) && running(pod) }) == nil
}

// ownsLease reports whether the Lease is the backend's. One without an owner counts while the backend's
// masters campaign, because one of them made it.
func (o observation) ownsLease() bool {
	if o.lease == nil {
		return false
	}
	if len(o.lease.OwnerReferences) > 0 && !children.Adoptable(o.lease, o.backend) {
		return metav1.IsControlledBy(o.lease, o.backend)
	}
	adoptable := children.Adoptable(o.lease, o.backend) && o.backend.DeletionTimestamp == nil
	templateElects := o.deployment != nil && rollout.Elected(election.Mode(o.deployment.Spec.Template.Labels))
	return adoptable || templateElects || o.find(elected) != nil
}

// tendedLease returns the Lease with its owner, its labels and a count that has not gone back. Members
// that read the Lease ignore a leader whose count is below one that they have seen.
func (o observation) tendedLease(rendered *coordinationv1.Lease) *coordinationv1.Lease {
	lease := o.lease.DeepCopy()
	lease.Labels = labels.Merge(lease.Labels, rendered.Labels)
	lease.Annotations = labels.Merge(lease.Annotations, rendered.Annotations)
	if delete(lease.Annotations, v1alpha1.AnnotationNoSuccessor); o.expectsNoSuccessor() {
		lease.Annotations[v1alpha1.AnnotationNoSuccessor] = "true"
	}
	if !metav1.IsControlledBy(lease, o.backend) {
		lease.OwnerReferences = rendered.OwnerReferences
	}
	if count := o.recorded().Transitions; election.Transitions(lease) < count {
		if election.Holder(lease) != "" && o.incumbent() == nil {
			count++
		}
		lease.Spec.LeaseTransitions = &count
	}
	return lease
}

func (h *workloadHandler) ensureLease(ctx context.Context, o observation) error {
	rendered := leaderrender.Lease(h.Config, o.backend)
	if o.mayCreateLease() {
		rendered.Spec.LeaseTransitions = new(o.recorded().Transitions)
		if _, err := h.Children.Leases.Create(ctx, rendered); !apierrors.IsAlreadyExists(err) {
			return err
		}
	} else if o.lease == nil || o.ownsLease() && equality.Semantic.DeepEqual(o.lease, o.tendedLease(rendered)) {
		return nil
	}
	var err error
	if o.lease, _, err = h.Children.Leases.Live(ctx, o.name()); o.lease == nil {
		return err
	}
	if !o.ownsLease() {
		return &children.ForeignError{Kind: "Lease", Namespace: o.lease.Namespace, Name: o.lease.Name}
	}
	if tended := o.tendedLease(rendered); !equality.Semantic.DeepEqual(o.lease, tended) {
		return h.swapLease(ctx, tended)
	}
	return nil
}

// swapLease fails with a conflict if anyone has written the Lease since it was read.
func (s *Observer) swapLease(ctx context.Context, lease *coordinationv1.Lease) error {
	written, err := s.Kube.CoordinationV1().Leases(lease.Namespace).Update(ctx, lease, metav1.UpdateOptions{})
	if err != nil {
		return fmt.Errorf("updating Lease %s: %w", lease.Name, err)
	}
	s.Caches.Leases.Wrote(written)
	return nil
}
