package status

import (
	"context"
	"errors"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/children"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// blockageOf is the share that holds one component's entry of status.blocked.
func blockageOf(component base.Component) Share {
	return Share{handler: "blocked-" + string(component), fields: func(s *v1alpha1.BackendStatus) v1alpha1.BackendStatus {
		return v1alpha1.BackendStatus{Blocked: slices.DeleteFunc(slices.Clone(s.Blocked), func(b v1alpha1.Blockage) bool {
			return b.Component != string(component)
		})}
	}}
}

// Outcome publishes how a pass over one component's children ended, and returns that pass's error. Only
// an error that a user has to mend is a blockage. Any other says nothing, and leaves the last outcome standing.
func (w *Writer) Outcome(ctx context.Context, backend *v1alpha1.KVCacheBackend, component base.Component, outcome error) error {
	var next v1alpha1.BackendStatus
	if reason := children.Fault(outcome); reason != "" {
		next.Blocked = []v1alpha1.Blockage{{Component: string(component), Reason: reason, Message: clip(outcome.Error())}}
	} else if outcome != nil || len(backend.Status.Blocked) == 0 {
		return outcome
	}
	if err := w.Backend(ctx, blockageOf(component), backend, next); !apierrors.IsNotFound(err) {
		return errors.Join(outcome, err)
	}
	return outcome
}
