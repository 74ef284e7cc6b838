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

	"github.com/kvcache-operator/kvcache-operator/controllers/children"
	"github.com/kvcache-operator/kvcache-operator/controllers/leader/election"
	"github.com/kvcache-operator/kvcache-operator/controllers/leader/rollout"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render"
)

// mayCreateLease leaves a deleted Lease for a running master to make again. A blank one would let a standby win beside it.
func (v view) mayCreateLease() bool {
	return v.lease == nil && v.find(func(pod *corev1.Pod) bool { return elected(pod) && running(pod) }) == nil
}

// ownsLease also claims a Lease without an owner while the backend's masters campaign, because one of them made it.
func (v view) ownsLease() bool {
	if v.lease == nil {
		return false
	}
	if len(v.lease.OwnerReferences) > 0 && !children.Adoptable(v.lease, v.backend) {
		return metav1.IsControlledBy(v.lease, v.backend)
	}
	return children.Adoptable(v.lease, v.backend) && v.backend.DeletionTimestamp == nil || v.find(elected) != nil || v.deployment != nil && rollout.Elected(election.Mode(v.deployment.Spec.Template.Labels))
}

// tendedLease returns the Lease with its owner, its labels and a count that has not gone back. Members
// that read the Lease ignore a leader whose count is below one that they have seen.
func (v view) tendedLease(rendered *coordinationv1.Lease) *coordinationv1.Lease {
	lease := v.lease.DeepCopy()
	lease.Labels = labels.Merge(lease.Labels, rendered.Labels)
	lease.Annotations = labels.Merge(lease.Annotations, rendered.Annotations)
	if delete(lease.Annotations, v1alpha1.AnnotationNoSuccessor); v.expectsNoSuccessor() {
		lease.Annotations[v1alpha1.AnnotationNoSuccessor] = "true"
	}
	if !metav1.IsControlledBy(lease, v.backend) {
		lease.OwnerReferences = rendered.OwnerReferences
	}
	if count := v.recorded().Transitions; election.Transitions(lease) < count {
		if election.Holder(lease) != "" && v.incumbent() == nil {
			count++
		}
		lease.Spec.LeaseTransitions = &count
	}
	return lease
}

func (h *workloadHandler) ensureLease(ctx context.Context, v view) error {
	rendered := render.LeaderLease(h.Config, v.backend)
	if v.mayCreateLease() {
		rendered.Spec.LeaseTransitions = new(v.recorded().Transitions)
		if _, err := h.Children.Leases.Create(ctx, rendered); !apierrors.IsAlreadyExists(err) {
			return err
		}
	} else if v.lease == nil || v.ownsLease() && equality.Semantic.DeepEqual(v.lease, v.tendedLease(rendered)) {
		return nil
	}
	var err error
	if v.lease, _, err = h.Children.Leases.Live(ctx, v.name()); v.lease == nil {
		return err
	}
	if !v.ownsLease() {
		return &children.ForeignError{Kind: "Lease", Namespace: v.lease.Namespace, Name: v.lease.Name}
	}
	if tended := v.tendedLease(rendered); !equality.Semantic.DeepEqual(v.lease, tended) {
		return h.swapLease(ctx, tended)
	}
	return nil
}

// swapLease fails with a conflict if anyone has written the Lease since it was read.
func (s *shared) swapLease(ctx context.Context, lease *coordinationv1.Lease) error {
	written, err := s.Kube.CoordinationV1().Leases(lease.Namespace).Update(ctx, lease, metav1.UpdateOptions{})
	if err != nil {
		return fmt.Errorf("updating Lease %s: %w", lease.Name, err)
	}
	s.Caches.Leases.Wrote(written)
	return nil
}
