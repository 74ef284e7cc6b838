package leader

import (
	"cmp"
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/controllers/diagnose"
	"github.com/kvcache-operator/kvcache-operator/controllers/leader/rollout"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render"
)

// holdOf returns what keeps a plan's step from replacing leader Pods now. A leader that has never
// served, or that cannot, is being repaired. An edit that is undone restarts no leader.
func (v view) holdOf(p plan, now time.Time) render.Hold {
	available := meta.FindStatusCondition(v.backend.Status.Conditions, v1alpha1.ConditionLeaderAvailable)
	broken := available == nil || available.Status != metav1.ConditionTrue && !v1alpha1.Transient(available.Reason)
	if v.deployment == nil || v.recorded().Since == nil || broken || p.state.Deployment.Replicas == 0 {
		return render.Hold{}
	}
	serving := v.servingSet()
	undone := serving != nil && serving != v.currentSet() && render.SameLeaderTemplate(p.desired, &appsv1.Deployment{ObjectMeta: serving.ObjectMeta})
	if p.state.Deployment.Outdated && !undone || p.Step == rollout.RetiringLeader {
		return render.UpdatesHold(v.backend, now)
	}
	return render.Hold{}
}

// servingSet returns the ReplicaSet of the leader that the status names, or nil.
func (v view) servingSet() *appsv1.ReplicaSet {
	pod := v.find(named(v.recorded().Pod))
	for _, set := range v.sets {
		if pod != nil && metav1.IsControlledBy(pod, set) {
			return set
		}
	}
	return nil
}

func (v view) wantsNoOtherCount() bool {
	return ptr.Deref(v.deployment.Spec.Replicas, 1) == v.backend.Leader().ReplicaCount()
}

// scaleWhileHeld changes only the count of the Deployment that runs, where that is safe.
func (h *workloadHandler) scaleWhileHeld(ctx context.Context, v view, p plan) error {
	state, live := p.state, *p.state.Deployment
	live.Outdated, state.Deployment = false, &live
	leader := v.backend.Leader()
	if live.Mode != leader.Election() || !rollout.Elected(live.Mode) {
		return nil
	}
	if next := rollout.Decide(rollout.Want{Mode: live.Mode, Replicas: leader.ReplicaCount()}, state); next.Step == rollout.Scaling && !next.Postponed {
		return h.scale(ctx, v, next.Replicas)
	}
	return nil
}

func (o observation) heldUpdate() diagnose.Problem {
	if !o.plan.hold.Active() {
		return diagnose.Problem{}
	}
	running := &o.deployment.Spec.Template
	if set := o.servingSet(); set != nil {
		running = &set.Spec.Template
	}
	return diagnose.Problem{Reason: v1alpha1.ReasonUpdateHeld, Message: fmt.Sprintf("a restart of the leader waits until %s; %s",
		o.plan.hold.Until, cmp.Or(render.LeaderRestartCost(o.backend, running), "the cache will be handed over"))}
}
