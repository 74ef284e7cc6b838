package lifecycle

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/status"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

const (
	leader  = v1alpha1.ConditionLeaderAvailable
	members = v1alpha1.ConditionMembersMounted
	rollout = v1alpha1.ConditionRolloutComplete
)

// healthyBut returns a serving backend on which some conditions are replaced.
func healthyBut(changes ...metav1.Condition) *v1alpha1.KVCacheBackend {
	backend := &v1alpha1.KVCacheBackend{}
	for _, kind := range decisive {
		meta.SetStatusCondition(&backend.Status.Conditions, status.True(kind, "Fine", ""))
	}
	for _, change := range changes {
		meta.SetStatusCondition(&backend.Status.Conditions, change)
	}
	return backend
}

func TestThePhaseFollowsTheGravestCondition(t *testing.T) {
	not := func(kind, reason string) metav1.Condition { return status.False(kind, reason, "") }
	waiting := not(members, v1alpha1.ReasonWaitingForLeader)
	for name, c := range map[string]struct {
		backend *v1alpha1.KVCacheBackend
		phase   v1alpha1.Phase
		reason  string
	}{
		"healthy":                {healthyBut(), v1alpha1.PhaseReady, "Serving"},
		"an ordinary start":      {healthyBut(not(leader, "Starting"), waiting), v1alpha1.PhaseProvisioning, "Starting"},
		"a failover":             {healthyBut(not(leader, "FailingOver"), waiting), v1alpha1.PhaseDegraded, "FailingOver"},
		"a leader that crashes":  {healthyBut(not(leader, "Crashing"), not(members, "Unmounted")), v1alpha1.PhaseError, "Crashing"},
		"a bad image beside it":  {healthyBut(not(rollout, "ImagePullFailed")), v1alpha1.PhaseDegraded, "ImagePullFailed"},
		"a fault during rollout": {healthyBut(not(rollout, "RollingOut"), not(members, "OOMKilled")), v1alpha1.PhaseDegraded, "OOMKilled"},
		"a guarded step":         {healthyBut(not(rollout, "ReplicasPending")), v1alpha1.PhaseProvisioning, "ReplicasPending"},
		"a leader with no list":  {healthyBut(status.Unknown(members, "ListingUnsupported", "")), v1alpha1.PhaseReady, "Serving"},
		"refused writes":         {healthyBut(not(v1alpha1.ConditionPoolWrites, "Failing")), v1alpha1.PhaseReady, "Serving"},
	} {
		got, current := phaseOf(c.backend)
		if !current || got.phase != c.phase || got.reason != c.reason {
			t.Errorf("%s: got %+v, want %s/%s", name, got, c.phase, c.reason)
		}
	}
}

func TestConditionsOfAnEarlierGenerationDecideNothing(t *testing.T) {
	backend := healthyBut()
	backend.Generation = 2
	meta.FindStatusCondition(backend.Status.Conditions, leader).ObservedGeneration = 2
	if got, current := phaseOf(backend); current {
		t.Errorf("got %+v before the members were observed", got)
	}
}

func TestAJoiningMemberKeepsAReadyStoreReady(t *testing.T) {
	backend := healthyBut(status.False(members, v1alpha1.ReasonStarting, ""))
	backend.Status.Groups = []v1alpha1.GroupStatus{{Desired: 2, Mounted: 1}}
	if got, _ := phaseOf(backend); got.phase != v1alpha1.PhaseProvisioning {
		t.Errorf("a new store is %s before all members are mounted", got.phase)
	}
	backend.Status.Phase = v1alpha1.PhaseReady
	if got, _ := phaseOf(backend); got.phase != v1alpha1.PhaseReady {
		t.Errorf("a Ready store became %s", got.phase)
	}
	backend.Status.Groups[0].Mounted = 0
	if got, _ := phaseOf(backend); got.phase == v1alpha1.PhaseReady {
		t.Error("a store with no memory is Ready")
	}
}
