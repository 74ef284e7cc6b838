package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Handover says what a leader leaves to its successor.
// +enum
type Handover string

const (
	// HandoverNone has each leader start with an empty index.
	HandoverNone Handover = "None"
	// HandoverKeepCache has a leader that stops in good order pass its index on. From Mooncake 0.3.14 the index also outlives a crash.
	HandoverKeepCache Handover = "KeepCache"
)

// DiskWrites says when a value is written to a member's disk.
// +enum
type DiskWrites string

const (
	// DiskWritesOnEviction moves a value to disk when its memory is needed.
	DiskWritesOnEviction DiskWrites = "OnEviction"
	// DiskWritesAlways copies each value to disk soon after it is put.
	DiskWritesAlways DiskWrites = "Always"
)

// Annotations on a leader's Lease under handover KeepCache.
const (
	// AnnotationHandover is the holder's HandoverStatus as JSON. It is absent until the holder's master has started.
	AnnotationHandover = GroupName + "/handover"
	// AnnotationHandoverReady is the holder's HandoverReady condition as JSON.
	AnnotationHandoverReady = GroupName + "/handover-ready"
	// AnnotationNoSuccessor is how the operator tells a stopping leader that nobody will take its index.
	AnnotationNoSuccessor = GroupName + "/no-successor"
)

// AnnotationLoseCache on a backend lets a rollout retire the leader Pod that it names, though no standby can take its index.
const AnnotationLoseCache = GroupName + "/lose-cache"

// ConditionHandoverReady says whether a backend's leader could pass its index on now.
const ConditionHandoverReady = "HandoverReady"

// Reasons of HandoverReady that only a leader with an operation log gives.
const (
	// ReasonLogged is True: the index outlives a crash too.
	ReasonLogged = "Logged"
	// ReasonPruningFailed is False: the log keeps growing, though it can still be handed over.
	ReasonPruningFailed = "PruningFailed"
)

// Reasons of a False HandoverReady that last for as long as the leader's container.
const (
	ReasonImageUnsupported = "ImageUnsupported"
	ReasonPtraceForbidden  = "PtraceForbidden"
)

// Reasons of a False HandoverReady that hold a rollout.
const (
	ReasonSuccessorUnable = "SuccessorUnable"
	ReasonSnapshotFailed  = "SnapshotFailed"
	ReasonRestoreFailed   = "RestoreFailed"
)

// ReasonCrashLoop says that a leader started empty because several before it had died on their index.
const ReasonCrashLoop = "CrashLoop"

// HandoverStatus says what the latest leader took over from the one before.
type HandoverStatus struct {
	// Time is when the leader began to serve.
	// +required
	Time metav1.Time `json:"time"`
	// Kept is true if it began with every key that its predecessor had, but for those put in the instant before a crash.
	// +required
	Kept bool `json:"kept"`
	// Keys counts the keys that it began with.
	// +optional
	Keys int64 `json:"keys"`
	// Duration is how long no leader served. It is known only if the cache was kept.
	// +optional
	Duration *metav1.Duration `json:"duration,omitempty"`
	// WritesWaitUntil is when the leader takes its first write, if it has to outwait puts that its predecessor left unfinished. Reads hit meanwhile.
	// +optional
	WritesWaitUntil *metav1.Time `json:"writesWaitUntil,omitempty"`
	// Reason says in one word why the cache was not kept.
	// +optional
	// +k8s:validation:maxLength=64
	Reason string `json:"reason,omitempty"`
	// Message says the same in full. With a kept cache it says how the last master crashed, if it did.
	// +optional
	// +k8s:validation:maxLength=2048
	Message string `json:"message,omitempty"`
}

// KeepsCache reports whether a leader hands its index over. Only a supervised one can.
func (l *Leader) KeepsCache() bool {
	return l.Mode().Supervised && l.Handover == HandoverKeepCache
}

// WritesThrough reports whether every value is copied to a disk tier.
func (b *KVCacheBackend) WritesThrough() bool {
	return b.HasDiskTier() && b.Managed().DiskWrites == DiskWritesAlways
}
