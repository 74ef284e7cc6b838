package leader

import (
	"context"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/children"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/objects"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

// mayCreateLease leaves a deleted Lease for a running master to make again. A blank one would let a standby win beside it.
func mayCreateLease(o leadership.Observation) bool {
	return o.Lease == nil && o.Find(func(pod *corev1.Pod) bool { return leadership.Elected(pod) && leadership.Running(pod) }) == nil
}

// tendedLease returns the Lease with its owner, its labels and a count that has not gone back. Members
// that read the Lease ignore a leader whose count is below one that they have seen.
func tendedLease(o leadership.Observation, rendered *coordinationv1.Lease) *coordinationv1.Lease {
	lease := o.Lease.DeepCopy()
	lease.Labels = labels.Merge(lease.Labels, rendered.Labels)
	lease.Annotations = labels.Merge(lease.Annotations, rendered.Annotations)
	if delete(lease.Annotations, v1alpha1.AnnotationNoSuccessor); expectsNoSuccessor(o) {
		lease.Annotations[v1alpha1.AnnotationNoSuccessor] = "true"
	}
	if !metav1.IsControlledBy(lease, o.Backend) {
		lease.OwnerReferences = rendered.OwnerReferences
	}
	if count := o.Recorded().Transitions; objects.LeaseTransitions(lease) < count {
		if objects.LeaseHolder(lease) != "" && o.Incumbent() == nil {
			count++
		}
		lease.Spec.LeaseTransitions = &count
	}
	return lease
}

func (h *handler) ensureLease(ctx context.Context, o leadership.Observation) error {
	rendered := leaderrender.Lease(h.Config, o.Backend)
	if mayCreateLease(o) {
		rendered.Spec.LeaseTransitions = new(o.Recorded().Transitions)
		if _, err := h.Children.Leases.Create(ctx, rendered); !apierrors.IsAlreadyExists(err) {
			return err
		}
	} else if o.Lease == nil || o.OwnsLease() && equality.Semantic.DeepEqual(o.Lease, tendedLease(o, rendered)) {
		return nil
	}
	var err error
	if o.Lease, _, err = h.Children.Leases.Live(ctx, o.Name()); o.Lease == nil {
		return err
	}
	if !o.OwnsLease() {
		return &children.ForeignError{Kind: "Lease", Namespace: o.Lease.Namespace, Name: o.Lease.Name}
	}
	if tended := tendedLease(o, rendered); !equality.Semantic.DeepEqual(o.Lease, tended) {
		return h.SwapLease(ctx, tended)
	}
	return nil
}

// expectsNoSuccessor means that a stopping leader would wait in vain for a standby that takes its index.
func expectsNoSuccessor(o leadership.Observation) bool {
	templateKeeps := o.Deployment != nil && leaderrender.KeepsCache(o.Deployment.Spec.Template.Labels)
	keeps := o.Backend.Leader().KeepsCache() || templateKeeps
	consented := o.Find(leadership.Named(o.Backend.Annotations[v1alpha1.AnnotationLoseCache])) != nil
	// Admission has warned of what the tags show. Where they show nothing, the rollout waits for consent.
	warned := o.Running.Serving != nil && o.Running.Current != nil && base.ChangesIndexFormat(o.Running.Serving.Inputs.Image, o.Running.Current.Inputs.Image)
	return (!keeps || consented || warned) && o.Lease.Annotations[v1alpha1.AnnotationHandoverReady] != ""
}
