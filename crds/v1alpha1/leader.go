package v1alpha1

import corev1 "k8s.io/api/core/v1"

// ElectionBackend says how leader replicas agree on which of them serves.
// +enum
type ElectionBackend string

const (
	// ElectionKubernetes elects through a Lease. Under handover KeepCache the supervisor holds it, on any image.
	// Under handover None Mooncake does, on an image that is built for that.
	ElectionKubernetes ElectionBackend = "Kubernetes"
	// ElectionSupervisor has the operator's supervisor hold the Lease. It does so under either handover.
	ElectionSupervisor ElectionBackend = "Supervisor"
	// ElectionNone runs one leader with no election and no fencing.
	ElectionNone ElectionBackend = "None"
)

// MemberAddressing says how members find the serving leader.
// +enum
type MemberAddressing string

const (
	// AddressingService has members dial the leader's Service.
	AddressingService MemberAddressing = "Service"
	// AddressingLease has members read the leader's address from the Lease.
	AddressingLease MemberAddressing = "Lease"
)

// AllocationStrategy says how the leader picks a member for a new value.
// +enum
type AllocationStrategy string

const (
	// AllocationFreeRatioFirst prefers the members with the largest free share.
	AllocationFreeRatioFirst AllocationStrategy = "FreeRatioFirst"
	// AllocationRandom picks any member with room.
	AllocationRandom AllocationStrategy = "Random"
)

// Leader describes the process that keeps the index of the cache, which Mooncake calls the master.
// Changing any field but replicas and memberAddressing restarts it, and that empties the DRAM cache
// unless handover is KeepCache.
type Leader struct {
	// Replicas counts the serving leader and its standbys. Only the serving one is ever Ready.
	// +optional
	// +default=1
	// +k8s:validation:minimum=1
	// +k8s:validation:maximum=5
	Replicas *int32 `json:"replicas,omitempty"`
	// Image runs the leader in place of spec.image, which updates it without the members.
	// +optional
	// +k8s:validation:maxLength=512
	Image string `json:"image,omitempty"`

	// ElectionBackend says how the replicas agree on which of them serves. An election runs at one
	// replica too, so that scaling out restarts nothing. None allows only one replica.
	// +optional
	// +default="Kubernetes"
	ElectionBackend ElectionBackend `json:"electionBackend,omitempty"`
	// Handover KeepCache keeps every key through a leader's update, eviction or deletion, and through an
	// outage of the API server. Left out of a new backend it is KeepCache, or None under electionBackend None or
	// memberAddressing Lease. A stored backend without it runs as under None, until an edit restarts its leader.
	// +optional
	Handover Handover `json:"handover,omitempty"`
	// MemberAddressing says how members find the serving leader. Lease takes effect only with
	// electionBackend Kubernetes and handover None; otherwise members dial the Service.
	// +optional
	// +default="Service"
	MemberAddressing MemberAddressing `json:"memberAddressing,omitempty"`
	// MultiTenancy keeps each reuse domain's keys apart and enforces its quota. It needs Mooncake
	// 0.3.12 or later. With false, ceilings are not enforced and the backend takes one Binding.
	// +optional
	// +default=true
	MultiTenancy *bool `json:"multiTenancy,omitempty"`
	// AllocationStrategy says how the leader picks a member for a new value.
	// +optional
	// +default="FreeRatioFirst"
	AllocationStrategy AllocationStrategy `json:"allocationStrategy,omitempty"`

	PodSettings `json:",inline"`

	// Affinity places the leader Pods. Left out, replicas prefer different nodes.
	// +optional
	Affinity *corev1.Affinity `json:"affinity,omitempty"`
	// SecurityContext is merged over that of each container in a leader Pod, as to set runAsUser.
	// +optional
	SecurityContext *corev1.SecurityContext `json:"securityContext,omitempty"`
}
