package leader

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/diagnose"
	"github.com/kvcache-operator/kvcache-operator/controllers/leader/election"
	"github.com/kvcache-operator/kvcache-operator/controllers/leader/rollout"
	"github.com/kvcache-operator/kvcache-operator/controllers/status"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// Reasons of conditions that hold.
const (
	reasonServing       = "Serving"
	reasonElected       = "Elected"
	reasonLeaderChanged = "LeaderChanged"
	reasonComplete      = "Complete"
)

const (
	keysLost = "keys held only in DRAM were lost"
	// patience is how long masters may run with none serving before that is a fault. It is well above
	// the slowest ordinary failover, which is Mooncake's own with no operator to help.
	patience = time.Minute
)

// observation is what the conditions are worked out from.
type observation struct {
	view

	plan   plan
	tenure tenure
	// blocked says why the children could not be brought up to date.
	blocked  diagnose.Problem
	warnings func(metav1.Object) []*corev1.Event
	now      time.Time
}

func (o observation) conditions() []metav1.Condition {
	available := o.available()
	conditions := []metav1.Condition{available, o.rolloutComplete()}
	if o.backend.Leader().Mode().Elected {
		conditions = append(conditions, o.electionObserved(available))
	}
	if o.backend.Leader().KeepsCache() {
		conditions = append(conditions, o.handoverReady(available))
	}
	return conditions
}

func (o observation) available() metav1.Condition {
	const kind = v1alpha1.ConditionLeaderAvailable
	if o.tenure.serving {
		return status.True(kind, reasonServing, "Pod "+o.tenure.Pod+" serves")
	}
	if problem := o.outage(); problem.Reason != "" {
		return status.False(kind, problem.Reason, problem.Message)
	}
	if o.tenure.Since == nil {
		return status.False(kind, v1alpha1.ReasonStarting, "the leader is starting")
	}
	if o.tenure.handover != nil {
		return status.False(kind, v1alpha1.ReasonFailingOver, "no new leader serves yet; it takes over the cache if the last one stops in good order")
	}
	return status.False(kind, v1alpha1.ReasonFailingOver, "no leader serves; the next one starts with an empty DRAM cache")
}

func (o observation) electionObserved(available metav1.Condition) metav1.Condition {
	const kind = v1alpha1.ConditionElectionObserved
	pod := o.find(named(o.tenure.Pod))
	switch {
	case pod == nil:
		return status.False(kind, available.Reason, available.Message)
	case !elected(pod):
		return status.False(kind, cmp.Or(o.blocked.Reason, v1alpha1.ReasonReplicasPending), "the unelected Pod "+pod.Name+" has yet to be replaced")
	case o.hasPredecessor():
		since := o.tenure.Since.UTC().Format(time.RFC3339)
		return status.True(kind, reasonLeaderChanged, fmt.Sprintf("Pod %s took over the Lease at %s; %s", pod.Name, since, fate(o.tenure.handover)))
	}
	return status.True(kind, reasonElected, "Pod "+pod.Name+" holds the Lease")
}

// hasPredecessor does not rest on the Lease's count alone, which a master that wins again under its own name may not raise.
func (o observation) hasPredecessor() bool {
	last := meta.FindStatusCondition(o.backend.Status.Conditions, v1alpha1.ConditionElectionObserved)
	return o.tenure.Transitions > 1 || o.tenure.began && o.recorded().Since != nil || last != nil && last.Reason == reasonLeaderChanged
}

func (o observation) rolloutComplete() metav1.Condition {
	const kind = v1alpha1.ConditionRolloutComplete
	if problem := cmp.Or(o.blocked, o.podProblem(), o.paused(), o.heldUpdate()); problem.Reason != "" {
		return status.False(kind, problem.Reason, problem.Message)
	}
	up := o.count(func(pod *corev1.Pod) bool { return o.current(pod) && running(pod) })
	if o.plan.Step == rollout.Settled && up == o.plan.Replicas && o.count(func(pod *corev1.Pod) bool { return !terminating(pod) }) == up {
		return status.True(kind, reasonComplete, "every leader replica runs the current template")
	}
	reason, message := o.progress()
	if o.plan.WaitingFor != "" {
		message += "; waiting for " + o.plan.WaitingFor + " to go (if its node is lost for good, delete the node)"
	}
	return status.False(kind, reason, message)
}

func (o observation) progress() (reason, message string) {
	switch step := o.plan.Step; {
	case step == rollout.Switching:
		return v1alpha1.ReasonReplicasPending, fmt.Sprintf("changing electionBackend to %s at one replica, so that no two masters serve", o.backend.Leader().Election())
	case step == rollout.Clearing:
		return v1alpha1.ReasonReplicasPending, "no leader Pod starts while one that could serve beside it is left"
	case o.tenure.Since == nil:
		return v1alpha1.ReasonStarting, "the leader is starting"
	case step == rollout.Replacing:
		return v1alpha1.ReasonRollingOut, "the unelected leader stops before its successor starts"
	case step == rollout.RollingStandbys:
		return v1alpha1.ReasonRollingOut, "replacing the standbys; the old leader stays, and the replica count is held, until a new one is healthy"
	case step == rollout.RetiringLeader:
		return v1alpha1.ReasonRollingOut, "a new standby is healthy, so the old leader is being retired"
	}
	return v1alpha1.ReasonRollingOut, fmt.Sprintf("bringing the leader to %d running replicas", o.wantedReplicas())
}

func (o observation) wantedReplicas() int32 {
	if leader := o.backend.Leader(); leader.Mode().Elected {
		return leader.ReplicaCount()
	}
	return 1
}

// patienceLeft counts from the later of the outage's start and the start of the oldest running master.
func (o observation) patienceLeft() time.Duration {
	var waited time.Duration
	for _, pod := range o.pods {
		if running(pod) && !terminating(pod) {
			waited = max(waited, o.now.Sub(started(pod)))
		}
	}
	return patience - min(waited, unavailableFor(o.backend, o.now))
}

func unavailableFor(backend *v1alpha1.KVCacheBackend, now time.Time) time.Duration {
	available := meta.FindStatusCondition(backend.Status.Conditions, v1alpha1.ConditionLeaderAvailable)
	if available == nil || available.Status == metav1.ConditionTrue {
		return 0
	}
	return now.Sub(available.LastTransitionTime.Time)
}

// outage says why no leader serves, unless one can be expected to soon.
func (o observation) outage() diagnose.Problem {
	hopeful := o.find(func(pod *corev1.Pod) bool {
		return running(pod) && !terminating(pod) && startFailure(pod).Reason == ""
	})
	switch {
	case hopeful == nil:
		return cmp.Or(o.blocked, o.podProblem(), o.paused())
	case o.patienceLeft() > 0:
		return diagnose.Problem{}
	case elected(hopeful) && election.Holder(o.lease) == "":
		return diagnose.Problem{Reason: reasonLeaseAccessDenied, Message: fmt.Sprintf(
			"Pod %s runs but does not take Lease %s: check that it can reach the API server, and its log for a refusal", hopeful.Name, o.name())}
	}
	stalled := cmp.Or(o.find(o.holds), hopeful)
	return diagnose.Problem{Reason: reasonNotServing, Message: "Pod " + stalled.Name + " runs but does not serve: read its log"}
}
