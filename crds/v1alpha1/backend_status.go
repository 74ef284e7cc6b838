package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// MaxListedMembers is the number of segments above which status.members is left out.
const MaxListedMembers = 256

// MaxUsedBy bounds every usedBy list and a pool's domains.
const MaxUsedBy = 64

// BackendStatus is what the operator last observed of a store.
type BackendStatus struct {
	CommonStatus `json:",inline"`

	// Endpoints are the addresses of the serving leader.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +k8s:validation:maxItems=2
	Endpoints []Endpoint `json:"endpoints,omitempty"`
	// Leader says which replica serves.
	// +optional
	Leader *LeaderStatus `json:"leader,omitempty"`
	// Handover says whether the latest change of leader kept the cache. It is absent unless that leader
	// runs with handover KeepCache.
	// +optional
	Handover *HandoverStatus `json:"handover,omitempty"`
	// Capacity is the pooled memory as the leader reports it. It is absent while no leader serves.
	// +optional
	Capacity *Capacity `json:"capacity,omitempty"`
	// Groups counts each group's members.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +k8s:validation:maxItems=64
	Groups []GroupStatus `json:"groups,omitempty"`
	// MemberImagesText lists the images of all groups, for display.
	// +optional
	// +k8s:validation:maxLength=1024
	MemberImagesText string `json:"memberImagesText,omitempty"`
	// Members lists the leader's segments. It is left out above 256, where groups still counts them.
	// +optional
	// +listType=atomic
	// +k8s:validation:maxItems=256
	Members []MemberStatus `json:"members,omitempty"`
	// Moves lists the first 64 members that are moving their keys to the others.
	// +optional
	// +listType=atomic
	// +k8s:validation:maxItems=64
	Moves []MoveStatus `json:"moves,omitempty"`
	// DrainedNodes are those on which a drain has begun. Their members stay out of the store until the node takes Pods again.
	// +optional
	// +listType=set
	// +k8s:validation:maxItems=5000
	// +k8s:validation:items:maxLength=253
	DrainedNodes []string `json:"drainedNodes,omitempty"`
	// UsedBy lists the first 64 pools on this backend.
	// +optional
	// +listType=atomic
	// +k8s:validation:maxItems=64
	UsedBy []Reference `json:"usedBy,omitempty"`
	// Blocked says which of the backend's children cannot be written until someone acts. The conditions repeat it.
	// +optional
	// +listType=map
	// +listMapKey=component
	// +k8s:validation:maxItems=8
	Blocked []Blockage `json:"blocked,omitempty"`
	// ReleasedAt is when a deleted backend was found to have no pool, and began to be taken apart.
	// +optional
	ReleasedAt *metav1.Time `json:"releasedAt,omitempty"`
	// Ledger shows what the ConfigMap <backend>-ledger keeps about the store's tenants.
	// +optional
	Ledger *LedgerStatus `json:"ledger,omitempty"`
	// LedgerSaved is true while that ConfigMap is up to date.
	// +optional
	LedgerSaved bool `json:"ledgerSaved,omitempty"`
	// LedgerSerial numbers the state of the ConfigMap that ledger shows.
	// +optional
	LedgerSerial int64 `json:"ledgerSerial,omitempty"`
	// OneKeySpace is true while the store does not keep tenants apart, and so takes one Binding.
	// +optional
	OneKeySpace bool `json:"oneKeySpace,omitempty"`
}

// Blockage says why one component's children cannot be written.
type Blockage struct {
	// Component is leader or network.
	// +required
	// +k8s:validation:maxLength=63
	Component string `json:"component"`
	// Reason says why in one word.
	// +required
	// +k8s:validation:maxLength=64
	Reason string `json:"reason"`
	// Message says the same in full, and what to do.
	// +required
	// +k8s:validation:maxLength=2048
	Message string `json:"message"`
}

// LeaderStatus says which leader replica serves.
type LeaderStatus struct {
	// Pod is the serving leader's Pod, in the store namespace.
	// +optional
	// +k8s:validation:maxLength=253
	Pod string `json:"pod,omitempty"`
	// Node is where that Pod runs.
	// +optional
	// +k8s:validation:maxLength=253
	Node string `json:"node,omitempty"`
	// Since is when the latest leader took over. No key in memory is older, unless it was handed over. It stays while none serves.
	// +optional
	Since *metav1.Time `json:"since,omitempty"`
	// Transitions counts the times that the Lease was won, the first included. It never goes down.
	// +optional
	Transitions int32 `json:"transitions"`
	// Replicas counts the leader Pods.
	// +optional
	Replicas int32 `json:"replicas"`
	// Standbys counts the replicas that are ready to take over.
	// +optional
	Standbys int32 `json:"standbys"`
	// Image is the one that the serving leader runs, which differs from the spec's while an edit waits.
	// +optional
	// +k8s:validation:maxLength=512
	Image string `json:"image,omitempty"`
	// Version is the release of Mooncake that the image's tag names, if it names one.
	// +optional
	// +k8s:validation:maxLength=32
	Version string `json:"version,omitempty"`
	// Updated is true if the serving leader runs the template that the spec asks for.
	// +optional
	Updated bool `json:"updated,omitempty"`
	// TemplateRevision numbers the edition of the operator's Pod template that the leader has.
	// +optional
	TemplateRevision int32 `json:"templateRevision,omitempty"`
	// TemplateBehind is true if the operator would now give the leader another template. It
	// takes that with the next edit that restarts it anyway.
	// +optional
	TemplateBehind bool `json:"templateBehind,omitempty"`
}

// Capacity is a store's pooled memory.
type Capacity struct {
	// Total is the memory of all mounted segments.
	// +required
	Total resource.Quantity `json:"total"`
	// Used is the part of it that holds values.
	// +required
	Used resource.Quantity `json:"used"`
	// TotalText is total, rounded for display.
	// +optional
	// +k8s:validation:maxLength=16
	TotalText string `json:"totalText,omitempty"`
	// UsedText is used, rounded for display.
	// +optional
	// +k8s:validation:maxLength=16
	UsedText string `json:"usedText,omitempty"`
}

// GroupStatus counts one group's members.
type GroupStatus struct {
	// Name is the group's name.
	// +required
	// +k8s:validation:maxLength=63
	Name string `json:"name"`
	// Desired counts the nodes that should run a member.
	// +optional
	Desired int32 `json:"desired"`
	// Mounted counts the members whose memory the leader lists.
	// +optional
	Mounted int32 `json:"mounted"`
	// Updated counts the members that run the current template.
	// +optional
	Updated int32 `json:"updated"`
	// Image is what the members run. In the middle of a rollout it lists several, with commas between them.
	// +optional
	// +k8s:validation:maxLength=1024
	Image string `json:"image,omitempty"`
	// Version is the release of Mooncake that the image's tag names. It can list several too.
	// +optional
	// +k8s:validation:maxLength=1024
	Version string `json:"version,omitempty"`
	// TemplateRevision numbers the edition of the operator's Pod template that the group has.
	// +optional
	TemplateRevision int32 `json:"templateRevision,omitempty"`
	// TemplateBehind is true if the operator would now give the group another template. It takes that with the next
	// change that restarts its members anyway.
	// +optional
	TemplateBehind bool `json:"templateBehind,omitempty"`
	// IgnoredRestart is the time of a kubectl rollout restart that the DaemonSet had before the operator
	// took it over, and that restarts nothing. A later one does.
	// +optional
	// +k8s:validation:maxLength=64
	IgnoredRestart string `json:"ignoredRestart,omitempty"`
}

// MemberStatus is one segment of memory that the leader lists.
type MemberStatus struct {
	// SegmentID is the store's id for the segment.
	// +optional
	// +k8s:validation:maxLength=64
	SegmentID string `json:"segmentID,omitempty"`
	// SegmentName is the address under which the member mounted it.
	// +optional
	// +k8s:validation:maxLength=261
	SegmentName string `json:"segmentName,omitempty"`
	// NodeName is the member's node. It is absent for a segment that no member Pod explains.
	// +optional
	// +k8s:validation:maxLength=253
	NodeName string `json:"nodeName,omitempty"`
	// Group is the member's group.
	// +optional
	// +k8s:validation:maxLength=63
	Group string `json:"group,omitempty"`
	// Medium is the group's kind of memory.
	// +optional
	Medium Medium `json:"medium,omitempty"`
	// Protocol is the transport, in the store's spelling.
	// +optional
	// +k8s:validation:maxLength=32
	Protocol string `json:"protocol,omitempty"`
	// State is the segment's state, in the store's spelling.
	// +optional
	// +k8s:validation:maxLength=32
	State string `json:"state,omitempty"`
	// Capacity is the segment's size.
	// +optional
	Capacity *resource.Quantity `json:"capacity,omitempty"`
	// Used is the part of it that holds values. It is absent while those are being moved.
	// +optional
	Used *resource.Quantity `json:"used,omitempty"`
}

// Reference names an object that uses another.
type Reference struct {
	// Kind is the user's kind.
	// +required
	// +k8s:validation:maxLength=63
	Kind string `json:"kind"`
	// Namespace is the user's namespace, if it has one.
	// +optional
	// +k8s:validation:maxLength=63
	Namespace string `json:"namespace,omitempty"`
	// Name is the user's name.
	// +required
	// +k8s:validation:maxLength=253
	Name string `json:"name"`
}
