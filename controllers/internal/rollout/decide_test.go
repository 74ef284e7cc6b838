package rollout

import (
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

func set(mode v1alpha1.ElectionBackend, current bool, replicas int32) ReplicaSet {
	return ReplicaSet{Name: "set", Mode: mode, Current: current, Replicas: replicas, Pods: replicas, Observed: true}
}

func TestEachStepAppliesItsOwnCountAndStrategy(t *testing.T) {
	three := &Deployment{Mode: kubernetes, Replicas: 3, Observed: true}
	oldLeader := Pod{Name: "old", Mode: kubernetes, Running: true, Ready: true, Holder: true}
	midRollout := []ReplicaSet{set(kubernetes, false, 1), set(kubernetes, true, 3)}
	tests := map[string]struct {
		want  Want
		state State
		plan  Plan
	}{
		"an unelected leader starts at one replica whatever is asked": {
			Want{none, 3}, State{},
			Plan{Step: Starting, Replicas: 1, Recreate: true, Rights: Withdraw},
		},
		"a missing Deployment waits for a Pod of another mode": {
			Want{kubernetes, 3}, State{Pods: []Pod{{Name: "old", Mode: none, Terminating: true}}},
			Plan{Step: Clearing, Postponed: true, WaitingFor: "Pod old", Rights: Grant},
		},
		"a change of mode goes to one replica with Recreate": {
			Want{kubernetes, 3},
			State{Deployment: &Deployment{Mode: none, Replicas: 1, Recreate: true, Outdated: true, Observed: true}, ReplicaSets: []ReplicaSet{set(none, true, 1)}},
			Plan{Step: Switching, Replicas: 1, Recreate: true, Rights: Grant},
		},
		"the guard holds while its generation is unobserved": {
			Want{kubernetes, 3}, State{Deployment: &Deployment{Mode: kubernetes, Replicas: 1, Recreate: true}},
			Plan{Step: Switching, Replicas: 1, Recreate: true, Rights: Grant},
		},
		"a terminating elected Pod keeps the guard and its rights": {
			Want{none, 1},
			State{Deployment: &Deployment{Mode: none, Replicas: 1, Recreate: true, Observed: true}, Pods: []Pod{{Name: "old", Mode: supervisor, Terminating: true}}},
			Plan{Step: Switching, Replicas: 1, Recreate: true, WaitingFor: "Pod old", Rights: Grant},
		},
		"a change of mode in the middle of a rollout goes by zero": {
			Want{none, 1}, State{Deployment: three, ReplicaSets: midRollout, Pods: []Pod{oldLeader}},
			Plan{Step: Clearing, WaitingFor: "Pod old", Rights: Grant},
		},
		"two active ReplicaSets hold the count": {
			Want{kubernetes, 1}, State{Deployment: three, ReplicaSets: midRollout, Pods: []Pod{oldLeader, {Mode: kubernetes, Current: true}}},
			Plan{Step: RollingStandbys, Replicas: 3, MaxUnavailable: 2, Rights: Grant},
		},
		"a healthy new standby retires the old leader": {
			Want{kubernetes, 3}, State{Deployment: three, ReplicaSets: midRollout, Pods: []Pod{oldLeader, {Mode: kubernetes, Current: true, Standby: true}}},
			Plan{Step: RetiringLeader, Replicas: 3, MaxUnavailable: 3, Rights: Grant},
		},
		"a scale-in waits for a holder that is warming up": {
			Want{kubernetes, 1},
			State{Deployment: three, ReplicaSets: midRollout[1:], Pods: []Pod{{Mode: kubernetes, Current: true, Running: true, Holder: true}}},
			Plan{Step: Scaling, Replicas: 3, MaxUnavailable: 2, Rights: Grant},
		},
		"a scale-in goes ahead when no master runs": {
			Want{kubernetes, 1}, State{Deployment: three, ReplicaSets: midRollout[1:], Pods: []Pod{{Mode: kubernetes, Current: true}}},
			Plan{Step: Scaling, Replicas: 1, Rights: Grant},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(test.plan, Decide(test.want, test.state)); diff != "" {
				t.Error(diff)
			}
		})
	}
}
