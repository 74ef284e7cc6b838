package leadership

import (
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/diagnose"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/rollout"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// holdOf returns what keeps a plan's step from replacing leader Pods now. A leader that has never
// served, or that cannot, is being repaired. An edit that is undone restarts no leader.
func (o Observation) holdOf(p Plan, now time.Time) base.Hold {
	if o.Deployment == nil || o.Broken(now) || p.State.Deployment.Replicas == 0 {
		return base.Hold{}
	}
	undone := o.Running.Serving != o.Running.Current && o.Running.Serving != nil && o.Running.Serving.Stamp == p.Record.Stamp
	if replacesPods := p.State.Deployment.Outdated && !undone; replacesPods || p.Step == rollout.RetiringLeader {
		return base.UpdatesHold(o.Backend, now)
	}
	return base.Hold{}
}

// NotServingTimeout is how long masters may run with none serving before that is a fault. It is well above
// the slowest ordinary failover, which is Mooncake's own with no operator to help.
const NotServingTimeout = time.Minute

// Broken reports whether no master serves, and none can be expected to.
func (o Observation) Broken(now time.Time) bool {
	faulty := func(pod *corev1.Pod) bool {
		_, found := diagnose.Pod(pod, nil)
		return found
	}
	switch {
	case o.Snapshot.Leader != nil, o.Find(o.InService) != nil:
		return false
	case o.Recorded().Since == nil, !o.Snapshot.Vacant.IsZero() && now.Sub(o.Snapshot.Vacant) >= NotServingTimeout:
		return true
	}
	return o.Find(Running) == nil && o.Find(faulty) != nil
}
