// Package rollout decides how a leader's Deployment gets from what it is to what the spec asks.
//
// The decision is pure and remembers nothing, so it picks up where another operator process stopped.
// Every plan carries the wanted Pod template; only the replica count and the strategy vary.
package rollout

import "github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"

// Want is what the spec asks for.
type Want struct {
	Mode     v1alpha1.ElectionBackend
	Replicas int32
}

// State is a leader's workload. To be safe to act on, it must be read from the API server in the
// order of its fields, because each kind is made by the controller of the one before.
type State struct {
	// Deployment is nil if there is none.
	Deployment  *Deployment
	ReplicaSets []ReplicaSet
	// Pods includes terminating Pods, but none that has finished.
	Pods []Pod
}

// Deployment is what the decision needs of the leader's Deployment.
type Deployment struct {
	Mode     v1alpha1.ElectionBackend
	Replicas int32
	Recreate bool
	// Outdated means that applying the wanted template would change the Deployment's.
	Outdated bool
	// Observed means that the Deployment controller has seen this generation.
	Observed bool
}

// ReplicaSet is what the decision needs of one of the leader's ReplicaSets.
type ReplicaSet struct {
	Name string
	Mode v1alpha1.ElectionBackend
	// Current means that it has the Deployment's template.
	Current bool
	// Replicas is the count in its spec, and Pods the one in its status.
	Replicas, Pods int32
	// Observed means that the ReplicaSet controller has seen this generation.
	Observed bool
}

// Pod is what the decision needs of a leader Pod.
type Pod struct {
	Name string
	Mode v1alpha1.ElectionBackend
	// Current means that its ReplicaSet has the Deployment's template.
	Current     bool
	Terminating bool
	// Running means that its master has started and not ended.
	Running bool
	Ready   bool
	// Holder means that its master runs and the Lease names it.
	Holder bool
	// Standby means that its /health names the Lease's holder, which is another Pod.
	Standby bool
}

// elects reports whether masters of a mode agree through a Lease on which of them serves.
func elects(mode v1alpha1.ElectionBackend) bool { return mode.Mode().Elected }

// empty means that the ReplicaSet has no Pod and is about to make none.
func (r ReplicaSet) empty() bool { return r.Replicas == 0 && r.Pods == 0 && r.Observed }

// occupant names a Pod, or else a ReplicaSet that is not empty, whose mode matches. It is "" if there is none.
func (s State) occupant(matches func(v1alpha1.ElectionBackend) bool) string {
	for _, pod := range s.Pods {
		if matches(pod.Mode) {
			return "Pod " + pod.Name
		}
	}
	for _, set := range s.ReplicaSets {
		if matches(set.Mode) && !set.empty() {
			return "ReplicaSet " + set.Name
		}
	}
	return ""
}

// replicas sums the counts that the current ReplicaSet and the older ones ask for.
func (s State) replicas() (current, old int32) {
	for _, set := range s.ReplicaSets {
		if set.Current {
			current += set.Replicas
		} else {
			old += set.Replicas
		}
	}
	return current, old
}

// atRest means that the Deployment controller has nothing left to do. Only then does it handle a new
// replica count well: between two ReplicaSets it can round the serving one down to zero, and it stalls
// for good on one whose size already equals the new count.
func (s State) atRest() bool {
	current, old := s.replicas()
	return s.Deployment.Observed && old == 0 && current == s.Deployment.Replicas
}

// quiet means that the ReplicaSet controller is at rest too, and that no Pod is on its way out.
func (s State) quiet() bool {
	for _, set := range s.ReplicaSets {
		if !set.Observed || set.Pods != set.Replicas {
			return false
		}
	}
	return s.atRest() && s.leaving() == ""
}

// leaving names a Pod that is terminating or has an older template.
func (s State) leaving() string {
	for _, pod := range s.Pods {
		if pod.Terminating || !pod.Current {
			return "Pod " + pod.Name
		}
	}
	return ""
}
