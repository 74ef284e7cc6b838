package rollout

import "github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"

// Step says where a rollout stands.
type Step string

const (
	// Settled means that the workload is what the spec asks for.
	Settled Step = "Settled"
	// Starting means that the Deployment is being made, or raised from zero.
	Starting Step = "Starting"
	// Clearing means that no Pod may start until those that could serve beside it are gone.
	Clearing Step = "Clearing"
	// Switching means that a change of mode holds the Deployment at one replica.
	Switching Step = "Switching"
	// Replacing means that an unelected master stops before its successor starts.
	Replacing Step = "Replacing"
	// RollingStandbys means that the old leader serves on while the standbys are replaced.
	RollingStandbys Step = "RollingStandbys"
	// RetiringLeader means that a new standby is healthy, so the old leader may go.
	RetiringLeader Step = "RetiringLeader"
	// Scaling means that only the replica count has yet to take effect.
	Scaling Step = "Scaling"
)

// Rights says what to do about the account, its RBAC and the Lease.
type Rights int

const (
	// Keep leaves them as they are.
	Keep Rights = iota
	// Grant ensures them before the Deployment is applied.
	Grant
	// Withdraw removes them.
	Withdraw
)

// Plan is what to apply along with the wanted template.
type Plan struct {
	Step Step
	// Postponed means that the Deployment is to be left as it is for now.
	Postponed bool
	Replicas  int32
	// Recreate chooses that strategy over RollingUpdate with a surge of one and MaxUnavailable.
	Recreate       bool
	MaxUnavailable int32
	// WaitingFor names the object, if there is one, that holds the step up.
	WaitingFor string
	Rights     Rights
}

// Decide returns the next plan. An unelected master gets one replica, whatever is wanted.
func Decide(want Want, state State) Plan {
	plan := workload(want, state)
	plan.Rights = rights(want, state)
	return plan
}

func workload(want Want, state State) Plan {
	live := state.Deployment
	otherMode := state.occupant(func(mode v1alpha1.ElectionBackend) bool { return mode != want.Mode })
	switch {
	case live == nil || live.Replicas == 0:
		return start(want, state)
	case live.Mode != want.Mode:
		return replace(Switching, state)
	case !elects(want.Mode) && live.Outdated:
		return replace(Replacing, state)
	case otherMode != "":
		return single(Switching, otherMode)
	case !elects(want.Mode) && !state.quiet():
		return single(Replacing, state.leaving())
	case !elects(want.Mode):
		return single(Settled, "")
	case live.Recreate && live.Replicas == 1 && !live.Observed:
		return single(Switching, "")
	}
	return roll(want, state)
}

// start leaves zero replicas only once nothing is left that could serve beside the new Pods.
func start(want Want, state State) Plan {
	rival := state.occupant(func(mode v1alpha1.ElectionBackend) bool { return mode != want.Mode || !elects(mode) })
	switch {
	case rival != "" && state.Deployment == nil:
		return Plan{Step: Clearing, Postponed: true, WaitingFor: rival}
	case rival != "", state.Deployment != nil && !state.atRest():
		return stop(rival)
	case !elects(want.Mode):
		return single(Starting, "")
	}
	return rolling(Starting, want.Replicas)
}

// replace swaps the template at one replica, since the controller gives a new count to the old
// ReplicaSet first. In the middle of another change that is not enough: Recreate never finishes scaling
// two ReplicaSets, and does not wait for a terminating Pod of the one it returns to. So it goes by zero.
func replace(step Step, state State) Plan {
	switch {
	case !state.Deployment.Observed:
		return Plan{Step: step, Postponed: true}
	case !state.quiet():
		return stop(state.leaving())
	}
	return single(step, "")
}

// roll moves an elected leader on without ever removing its last Ready Pod before a successor waits.
func roll(want Want, state State) Plan {
	live := state.Deployment
	_, old := state.replicas()
	switch {
	case live.Outdated:
		return rolling(RollingStandbys, live.Replicas)
	case old == 1 && successorWaits(state):
		return Plan{Step: RetiringLeader, Replicas: live.Replicas, MaxUnavailable: live.Replicas}
	case old > 0:
		return rolling(RollingStandbys, live.Replicas)
	case !state.atRest():
		return rolling(Scaling, live.Replicas)
	case want.Replicas == live.Replicas:
		return rolling(Settled, live.Replicas)
	case want.Replicas < live.Replicas && !safeToScaleIn(state):
		return rolling(Scaling, live.Replicas)
	}
	return rolling(Scaling, want.Replicas)
}

// successorWaits requires the old standbys to be gone as well, or one could win and be retired in turn.
func successorWaits(state State) bool {
	standby, old := false, 0
	for _, pod := range state.Pods {
		switch {
		case pod.Terminating:
		case pod.Current:
			standby = standby || pod.Standby
		default:
			old++
		}
	}
	return standby && old <= 1
}

// safeToScaleIn reports whether a scale-in would spare the leader. A ReplicaSet removes its Ready Pods
// last, so the holder must be the only one. During an election any running Pod may be about to lead.
func safeToScaleIn(state State) bool {
	running, serving := false, false
	for _, pod := range state.Pods {
		if pod.Terminating {
			continue
		}
		if !pod.Current || pod.Ready != pod.Holder {
			return false
		}
		running, serving = running || pod.Running, serving || pod.Ready
	}
	return serving || !running
}

func rights(want Want, state State) Rights {
	live := state.Deployment
	switch {
	case elects(want.Mode), live != nil && elects(live.Mode), state.occupant(elects) != "":
		return Grant
	case live != nil && !live.Observed:
		return Keep
	}
	return Withdraw
}

func single(step Step, waitingFor string) Plan {
	return Plan{Step: step, Replicas: 1, Recreate: true, WaitingFor: waitingFor}
}

func rolling(step Step, replicas int32) Plan {
	return Plan{Step: step, Replicas: replicas, MaxUnavailable: replicas - 1}
}

// stop uses RollingUpdate, the only strategy under which the controller scales several ReplicaSets.
func stop(waitingFor string) Plan { return Plan{Step: Clearing, WaitingFor: waitingFor} }
