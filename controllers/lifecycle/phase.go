package lifecycle

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/status"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// verdict is a backend's phase, with the reason and message of the condition that decided it.
type verdict struct {
	phase           v1alpha1.Phase
	reason, message string
}

func (v verdict) condition() metav1.Condition {
	if v.phase == v1alpha1.PhaseReady {
		return status.True(v1alpha1.ConditionReady, v.reason, v.message)
	}
	return status.False(v1alpha1.ConditionReady, v.reason, v.message)
}

// decisive lists the conditions that bear on the phase, causes before their effects. PoolWrites
// and TierWasEmpty are left out: a tenant's refused writes or old files do not make a store unfit.
var decisive = []string{
	v1alpha1.ConditionLeaderAvailable,
	v1alpha1.ConditionElectionObserved,
	v1alpha1.ConditionRolloutComplete,
	v1alpha1.ConditionMembersMounted,
	v1alpha1.ConditionMembersUpdated,
	v1alpha1.ConditionCapacityObserved,
}

// phaseOf sums up the conditions. It reports false until both the leader's and the members' describe
// the current generation.
func phaseOf(backend *v1alpha1.KVCacheBackend) (verdict, bool) {
	conditions := backend.Status.Conditions
	leader := meta.FindStatusCondition(conditions, v1alpha1.ConditionLeaderAvailable)
	members := meta.FindStatusCondition(conditions, v1alpha1.ConditionMembersMounted)
	current := func(c *metav1.Condition) bool { return c != nil && c.ObservedGeneration == backend.Generation }
	if !current(leader) || !current(members) {
		return verdict{}, false
	}
	serving := leader.Status == metav1.ConditionTrue

	if fault := first(conditions, isFault); fault != nil {
		if !serving && fault.Type == v1alpha1.ConditionLeaderAvailable {
			return verdict{v1alpha1.PhaseError, fault.Reason, fault.Message}, true
		}
		return verdict{v1alpha1.PhaseDegraded, fault.Reason, fault.Message}, true
	}
	progress := first(conditions, inProgress)
	if !serving {
		progress = cmp.Or(progress, leader)
	}
	switch {
	case progress == nil || onlyGrowing(backend, progress):
		return verdict{v1alpha1.PhaseReady, "Serving", "The store is serving"}, true
	case progress.Reason == v1alpha1.ReasonFailingOver:
		return verdict{v1alpha1.PhaseDegraded, progress.Reason, progress.Message}, true
	default:
		return verdict{v1alpha1.PhaseProvisioning, progress.Reason, progress.Message}, true
	}
}

// onlyGrowing reports whether a store that was Ready at this generation is merely gaining a member,
// as when a node joins. Ready would otherwise flap with every step of a cluster autoscaler.
func onlyGrowing(backend *v1alpha1.KVCacheBackend, progress *metav1.Condition) bool {
	s := &backend.Status
	return progress.Type == v1alpha1.ConditionMembersMounted && progress.Reason == v1alpha1.ReasonStarting &&
		s.Phase == v1alpha1.PhaseReady && s.ObservedGeneration == backend.Generation &&
		slices.ContainsFunc(s.Groups, func(group v1alpha1.GroupStatus) bool { return group.Mounted > 0 })
}

func isFault(c *metav1.Condition) bool {
	return c.Status == metav1.ConditionFalse && !v1alpha1.Transient(c.Reason) && c.Reason != v1alpha1.ReasonUpdateHeld
}

// inProgress leaves out what is Unknown for good, such as the members of a leader that cannot list them.
func inProgress(c *metav1.Condition) bool {
	return c.Status != metav1.ConditionTrue && v1alpha1.Transient(c.Reason)
}

func first(conditions []metav1.Condition, wanted func(*metav1.Condition) bool) *metav1.Condition {
	for _, kind := range decisive {
		if condition := meta.FindStatusCondition(conditions, kind); condition != nil && wanted(condition) {
			return condition
		}
	}
	return nil
}
