package leaderstatus

import (
	"cmp"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/diagnose"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/objects"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/rollout"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/status"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// Reasons of conditions that hold.
const (
	reasonServing       = "Serving"
	reasonElected       = "Elected"
	reasonLeaderChanged = "LeaderChanged"
	reasonComplete      = "Complete"
)

const keysLost = "keys held only in DRAM were lost"

// assessment is what the conditions are worked out from.
type assessment struct {
	leadership.Observation

	plan   leadership.Plan
	tenure tenure
	// blocked says why the children could not be brought up to date.
	blocked  diagnose.Problem
	warnings func(metav1.Object) []*corev1.Event
	now      time.Time
}

func (a assessment) conditions() []metav1.Condition {
	available := a.available()
	conditions := []metav1.Condition{available, a.rolloutComplete()}
	if a.settings().Mode().Elected {
		conditions = append(conditions, a.electionObserved(available))
	}
	if a.settings().KeepsCache() {
		conditions = append(conditions, a.handoverReady(available))
	}
	return conditions
}

// settings are the leader's that the conditions speak of: the spec's, unless those are held back.
func (a assessment) settings() *v1alpha1.Leader {
	if a.plan.Hold.Active() {
		return &cmp.Or(a.Running.Serving, a.Running.Current).Inputs.Leader
	}
	return a.Backend.Leader()
}

func (a assessment) available() metav1.Condition {
	const kind = v1alpha1.ConditionLeaderAvailable
	if a.tenure.serving {
		return status.True(kind, reasonServing, "Pod "+a.tenure.Pod+" serves")
	}
	if problem := a.outage(); problem.Reason != "" {
		return status.False(kind, problem.Reason, problem.Message)
	}
	if a.tenure.Since == nil {
		return status.False(kind, v1alpha1.ReasonStarting, "the leader is starting")
	}
	if a.tenure.handover != nil {
		return status.False(kind, v1alpha1.ReasonFailingOver, "no new leader serves yet; it takes over the cache if the last one stops in good order")
	}
	return status.False(kind, v1alpha1.ReasonFailingOver, "no leader serves; the next one starts with an empty DRAM cache")
}

func (a assessment) electionObserved(available metav1.Condition) metav1.Condition {
	const kind = v1alpha1.ConditionElectionObserved
	pod := a.Find(leadership.Named(a.tenure.Pod))
	switch {
	case pod == nil:
		return status.False(kind, available.Reason, available.Message)
	case !leadership.Elected(pod):
		return status.False(kind, cmp.Or(a.blocked.Reason, v1alpha1.ReasonReplicasPending), "the unelected Pod "+pod.Name+" has yet to be replaced")
	case a.hasPredecessor():
		since := a.tenure.Since.UTC().Format(time.RFC3339)
		return status.True(kind, reasonLeaderChanged, fmt.Sprintf("Pod %s took over the Lease at %s; %s", pod.Name, since, fate(a.tenure.handover)))
	}
	return status.True(kind, reasonElected, "Pod "+pod.Name+" holds the Lease")
}

// hasPredecessor reports whether another master served before this one. It does not rest on the
// Lease's count alone, which a master that wins again under its own name may not raise.
func (a assessment) hasPredecessor() bool {
	last := meta.FindStatusCondition(a.Backend.Status.Conditions, v1alpha1.ConditionElectionObserved)
	justTookOver := a.tenure.began && a.Recorded().Since != nil
	alreadyReported := last != nil && last.Reason == reasonLeaderChanged
	return a.tenure.Transitions > 1 || justTookOver || alreadyReported
}

func (a assessment) rolloutComplete() metav1.Condition {
	const kind = v1alpha1.ConditionRolloutComplete
	if problem := cmp.Or(a.twoMayServe(), a.blocked, a.podProblem(), a.paused(), a.heldUpdate(), a.heldForTheCache()); problem.Reason != "" {
		return status.False(kind, problem.Reason, problem.Message)
	}
	up := a.Count(func(pod *corev1.Pod) bool { return a.Current(pod) && leadership.Running(pod) })
	if a.plan.Step == rollout.Settled && up == a.plan.Replicas && a.Count(func(pod *corev1.Pod) bool { return !leadership.Terminating(pod) }) == up {
		return status.True(kind, reasonComplete, "every leader replica runs the current template")
	}
	reason, message := a.progress()
	if a.plan.WaitingFor != "" {
		message += "; waiting for " + a.plan.WaitingFor + " to go (if its node is lost for good, delete the node)"
	}
	return status.False(kind, reason, message)
}

func (a assessment) progress() (reason, message string) {
	switch step := a.plan.Step; {
	case step == rollout.Switching:
		return v1alpha1.ReasonReplicasPending, "changing who elects the leader at one replica, so that no two masters serve"
	case step == rollout.Clearing:
		return v1alpha1.ReasonReplicasPending, "no leader Pod starts while one that could serve beside it is left"
	case a.tenure.Since == nil:
		return v1alpha1.ReasonStarting, "the leader is starting"
	case step == rollout.Replacing:
		return v1alpha1.ReasonRollingOut, "the unelected leader stops before its successor starts"
	case step == rollout.RollingStandbys:
		return v1alpha1.ReasonRollingOut, "replacing the standbys; the old leader stays, and the replica count is held, until a new one is healthy"
	case step == rollout.RetiringLeader:
		return v1alpha1.ReasonRollingOut, "a new standby is healthy, so the old leader is being retired"
	}
	return v1alpha1.ReasonRollingOut, fmt.Sprintf("bringing the leader to %d running replicas", a.wantedReplicas())
}

func (a assessment) wantedReplicas() int32 {
	if leader := a.Backend.Leader(); leader.Mode().Elected {
		return leader.ReplicaCount()
	}
	return 1
}

// timeUntilFault is how much longer it is ordinary that no master serves. It counts from the later of
// the outage's start and the start of the oldest running master.
func (a assessment) timeUntilFault() time.Duration {
	var waited time.Duration
	for _, pod := range a.Pods {
		if leadership.Running(pod) && !leadership.Terminating(pod) {
			waited = max(waited, a.now.Sub(leadership.Started(pod)))
		}
	}
	return leadership.NotServingTimeout - min(waited, unavailableFor(a.Backend, a.now))
}

func unavailableFor(backend *v1alpha1.KVCacheBackend, now time.Time) time.Duration {
	available := meta.FindStatusCondition(backend.Status.Conditions, v1alpha1.ConditionLeaderAvailable)
	if available == nil || available.Status == metav1.ConditionTrue {
		return 0
	}
	return now.Sub(available.LastTransitionTime.Time)
}

// outage says why no leader serves, unless one can be expected to soon.
func (a assessment) outage() diagnose.Problem {
	hopeful := a.Find(func(pod *corev1.Pod) bool {
		return leadership.Running(pod) && !leadership.Terminating(pod) && startFailure(pod).Reason == ""
	})
	switch {
	case hopeful == nil:
		return cmp.Or(a.blocked, a.podProblem(), a.paused())
	case a.timeUntilFault() > 0:
		return diagnose.Problem{}
	case leadership.Elected(hopeful) && objects.LeaseHolder(a.Lease) == "":
		return diagnose.Problem{Reason: reasonLeaseAccessDenied, Message: fmt.Sprintf(
			"Pod %s runs but does not take Lease %s: check that it can reach the API server, and its log for a refusal", hopeful.Name, a.Name())}
	}
	stalled := cmp.Or(a.Find(a.Holds), hopeful)
	return diagnose.Problem{Reason: reasonNotServing, Message: "Pod " + stalled.Name + " runs but does not serve: read its log"}
}

func (a assessment) heldUpdate() diagnose.Problem {
	if !a.plan.Hold.Active() {
		return diagnose.Problem{}
	}
	return diagnose.Problem{Reason: v1alpha1.ReasonUpdateHeld, Message: fmt.Sprintf("a restart of the leader waits until %s; %s",
		a.plan.Hold.Until, cmp.Or(a.Running.LeaderRestartCost(a.plan.Record.Inputs), "the cache will be handed over"))}
}
