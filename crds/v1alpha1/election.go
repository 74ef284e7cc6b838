package v1alpha1

// ElectionMode is what an electionBackend needs and allows. Code asks this, and does not compare names.
//
// +k8s:deepcopy-gen=false
// +k8s:openapi-gen=false
type ElectionMode struct {
	// Elected means that the replicas agree through a Lease on which of them serves. They then need that
	// Lease, a ServiceAccount with RBAC for it and their Pod's address, and there may be several of them.
	Elected bool
	// Native means that Mooncake's master campaigns itself. Its image then needs Lease support, and
	// members can read the leader's address from the Lease.
	Native bool
	// Supervised means that kvcache-supervisor campaigns and starts the master, so it can hand the cache over.
	Supervised bool
}

// electionModes has a row for each ElectionBackend.
var electionModes = map[ElectionBackend]ElectionMode{
	ElectionKubernetes: {Elected: true, Native: true},
	ElectionSupervisor: {Elected: true, Supervised: true},
	ElectionNone:       {},
}

// Mode returns the electionBackend's row. One that this version does not know, as in a Pod's label, counts as elected.
func (e ElectionBackend) Mode() ElectionMode {
	if mode, known := electionModes[e]; known {
		return mode
	}
	return ElectionMode{Elected: true}
}

// Elector says who holds the leader's Lease. Only the supervisor can hand the cache over, so under KeepCache it
// runs the election of Kubernetes too.
func (l *Leader) Elector() ElectionBackend {
	if l != nil && l.Election() == ElectionKubernetes && l.Handover == HandoverKeepCache {
		return ElectionSupervisor
	}
	return l.Election()
}

// Mode returns the row of the leader's Elector.
func (l *Leader) Mode() ElectionMode { return l.Elector().Mode() }
