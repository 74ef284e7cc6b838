package leader

import (
	"cmp"
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/diagnose"
	"github.com/kvcache-operator/kvcache-operator/controllers/leader/rollout"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

// holdOf returns what keeps a plan's step from replacing leader Pods now. A leader that has never
// served, or that cannot, is being repaired. An edit that is undone restarts no leader.
func (o observation) holdOf(p plan, now time.Time) base.Hold {
	if o.deployment == nil || o.broken(now) || p.state.Deployment.Replicas == 0 {
		return base.Hold{}
	}
	serving := o.servingSet()
	olderSetServes := serving != nil && serving != o.currentSet()
	undone := olderSetServes && leaderrender.SameTemplate(p.desired, &appsv1.Deployment{ObjectMeta: serving.ObjectMeta})
	if replacesPods := p.state.Deployment.Outdated && !undone; replacesPods || p.Step == rollout.RetiringLeader {
		return base.UpdatesHold(o.backend, now)
	}
	return base.Hold{}
}

// notServingTimeout is how long masters may run with none serving before that is a fault. It is well above
// the slowest ordinary failover, which is Mooncake's own with no operator to help.
const notServingTimeout = time.Minute

// broken reports whether no master serves, and none can be expected to.
func (o observation) broken(now time.Time) bool {
	faulty := func(pod *corev1.Pod) bool {
		_, found := diagnose.Pod(pod, nil)
		return found
	}
	switch {
	case o.snapshot.Leader != nil, o.find(o.inService) != nil:
		return false
	case o.recorded().Since == nil, !o.snapshot.Vacant.IsZero() && now.Sub(o.snapshot.Vacant) >= notServingTimeout:
		return true
	}
	return o.find(running) == nil && o.find(faulty) != nil
}

// servingSet returns the ReplicaSet of the leader that the status names, or nil.
func (o observation) servingSet() *appsv1.ReplicaSet {
	pod := o.find(named(o.recorded().Pod))
	for _, set := range o.sets {
		if pod != nil && metav1.IsControlledBy(pod, set) {
			return set
		}
	}
	return nil
}

func (o observation) wantsNoOtherCount() bool {
	return ptr.Deref(o.deployment.Spec.Replicas, 1) == o.backend.Leader().ReplicaCount()
}

// scaleWhileHeld changes only the count of the Deployment that runs, where that is safe.
func (h *workloadHandler) scaleWhileHeld(ctx context.Context, o observation, p plan) error {
	state, live := p.state, *p.state.Deployment
	live.Outdated, state.Deployment = false, &live
	leader := o.backend.Leader()
	if live.Mode != leader.Election() || !rollout.Elected(live.Mode) {
		return nil
	}
	if next := rollout.Decide(rollout.Want{Mode: live.Mode, Replicas: leader.ReplicaCount()}, state); next.Step == rollout.Scaling && !next.Postponed {
		return h.scale(ctx, o, next.Replicas)
	}
	return nil
}

func (a assessment) heldUpdate() diagnose.Problem {
	if !a.plan.hold.Active() {
		return diagnose.Problem{}
	}
	running := &a.deployment.Spec.Template
	if set := a.servingSet(); set != nil {
		running = &set.Spec.Template
	}
	return diagnose.Problem{Reason: v1alpha1.ReasonUpdateHeld, Message: fmt.Sprintf("a restart of the leader waits until %s; %s",
		a.plan.hold.Until, cmp.Or(render.LeaderRestartCost(a.backend, running), "the cache will be handed over"))}
}
