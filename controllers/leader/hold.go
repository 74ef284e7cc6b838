package leader

import (
	"context"

	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/rollout"
)

func wantsNoOtherCount(o leadership.Observation) bool {
	return ptr.Deref(o.Deployment.Spec.Replicas, 1) == o.Backend.Leader().ReplicaCount()
}

// scaleWhileHeld changes only the count of the Deployment that runs, where that is safe.
func (h *handler) scaleWhileHeld(ctx context.Context, o leadership.Observation, p leadership.Plan) error {
	state, live := p.State, *p.State.Deployment
	live.Outdated, state.Deployment = false, &live
	leader := o.Backend.Leader()
	if live.Mode != leader.Elector() || !live.Mode.Mode().Elected {
		return nil
	}
	if next := rollout.Decide(rollout.Want{Mode: live.Mode, Replicas: leader.ReplicaCount()}, state); next.Step == rollout.Scaling && !next.Postponed {
		return h.scale(ctx, o, next.Replicas)
	}
	return nil
}
