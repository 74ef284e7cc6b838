package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Phase sums up an object's conditions in one word.
// +enum
type Phase string

const (
	// PhaseProvisioning means that the object is on its way to being usable.
	PhaseProvisioning Phase = "Provisioning"
	// PhaseReady means that the object is usable.
	PhaseReady Phase = "Ready"
	// PhaseDegraded means that the object works, but not as its spec asks.
	PhaseDegraded Phase = "Degraded"
	// PhaseError means that the object does not work and will not until someone acts.
	PhaseError Phase = "Error"
	// PhaseDeleting means that the object is being released.
	PhaseDeleting Phase = "Deleting"
)

// CommonStatus is the part of the status that all three kinds have.
type CommonStatus struct {
	// ObservedGeneration is the generation that phase and the Ready condition describe. It is -1 until they exist.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// Phase sums up the conditions in one word.
	// +optional
	Phase Phase `json:"phase,omitempty"`
	// PhaseMessage says why the object is in that phase.
	// +optional
	// +k8s:validation:maxLength=2048
	PhaseMessage string `json:"phaseMessage,omitempty"`
	// Conditions give the details. One that is not True says what is wrong and what to do.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +k8s:validation:maxItems=32
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// MaxMessageLength bounds phaseMessage and each condition's message.
const MaxMessageLength = 2048

// ConditionSafeSettings is on a backend or a Binding only while it is less safe than the defaults would make it.
const ConditionSafeSettings = "SafeSettings"

// ConditionReady is on all three kinds.
const ConditionReady = "Ready"

// Conditions of a KVCacheBackend.
const (
	ConditionLeaderAvailable  = "LeaderAvailable"
	ConditionElectionObserved = "ElectionObserved"
	ConditionRolloutComplete  = "RolloutComplete"
	ConditionMembersMounted   = "MembersMounted"
	ConditionMembersUpdated   = "MembersUpdated"
	ConditionCapacityObserved = "CapacityObserved"
	ConditionPoolWrites       = "PoolWrites"
	ConditionTierWasEmpty     = "TierWasEmpty"
	ConditionDeletable        = "Deletable"
	// ConditionDiskSpace is on a backend only while a member's disk is too full to keep values.
	ConditionDiskSpace = "DiskSpace"
)

// Conditions of a KVCachePool.
const (
	ConditionBackendResolved      = "BackendResolved"
	ConditionQuotaLedgerAvailable = "QuotaLedgerAvailable"
	ConditionQuotaPolicyWritable  = "QuotaPolicyWritable"
	ConditionCapacityAllocatable  = "CapacityAllocatable"
	ConditionQuotaWithinTotal     = "QuotaWithinTotal"
	// ConditionNamespaceAllowed is on a pool with allowedNamespaces, and on its Bindings.
	ConditionNamespaceAllowed = "NamespaceAllowed"
)

// Conditions of a KVCachePoolBinding. A pool has Releasable too.
const (
	ConditionDomainExclusive = "DomainExclusive"
	ConditionQuotaObserved   = "QuotaObserved"
	ConditionQuotaGranted    = "QuotaGranted"
	ConditionQuotaGuaranteed = "QuotaGuaranteed"
	ConditionQuotaSaturated  = "QuotaSaturated"
	// ConditionEnginesCurrent is on a Binding only while some of its Pods need a restart.
	ConditionEnginesCurrent = "EnginesCurrent"
	// ConditionSharingEnded is on a Binding only while Pods still run in a namespace that may no longer use it.
	ConditionSharingEnded = "SharingEnded"
	ConditionReleasable   = "Releasable"
)

// Reasons that mark ordinary progress. A False condition with any other reason is a fault.
const (
	// ReasonStarting means that Pods are being made or have not finished starting.
	ReasonStarting = "Starting"
	// ReasonFailingOver means that a leader was lost and its successor does not serve yet.
	ReasonFailingOver = "FailingOver"
	// ReasonRollingOut means that a changed template is replacing Pods.
	ReasonRollingOut = "RollingOut"
	// ReasonReplicasPending means that a change of election mode holds the leader at one replica.
	ReasonReplicasPending = "ReplicasPending"
	// ReasonWaitingForLeader means that nothing can be observed until a leader serves.
	ReasonWaitingForLeader = "WaitingForLeader"
)

// Transient reports whether a reason marks ordinary progress rather than a fault.
func Transient(reason string) bool {
	switch reason {
	case ReasonStarting, ReasonFailingOver, ReasonRollingOut, ReasonReplicasPending, ReasonWaitingForLeader:
		return true
	}
	return false
}
