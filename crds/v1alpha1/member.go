package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// Medium is the kind of memory that a member lends.
// +enum
type Medium string

const (
	// MediumDRAM is the node's main memory.
	MediumDRAM Medium = "DRAM"
	// MediumVRAM is an accelerator's memory.
	MediumVRAM Medium = "VRAM"
)

// MemberGroup runs one member on each node that it selects. A member that stops in good order
// first moves its keys to the others.
type MemberGroup struct {
	// Name identifies the group, so that reordering the list changes nothing.
	// +optional
	// +default="default"
	// +k8s:validation:maxLength=63
	// +k8s:validation:pattern="^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"
	Name string `json:"name,omitempty"`
	// Medium is the kind of memory to lend. It cannot be changed.
	// +optional
	// +default="DRAM"
	Medium Medium `json:"medium,omitempty"`
	// CapacityPerMember is how much memory each member lends, such as 4Gi, and at least 16Mi.
	// +required
	CapacityPerMember resource.Quantity `json:"capacityPerMember"`
	// LocalBufferSize is each member's staging buffer, which comes on top of capacityPerMember.
	// +optional
	// +default="128Mi"
	LocalBufferSize *resource.Quantity `json:"localBufferSize,omitempty"`
	// Port is the member's REST port. Groups on the host network each need their own.
	// +optional
	// +default=8080
	// +k8s:validation:minimum=1
	// +k8s:validation:maximum=65535
	Port int32 `json:"port,omitempty"`
	// MaxUnavailable is how many members the operator restarts at a time, as a number or a
	// percentage of the group. It comes to at least one.
	// +optional
	// +default="10%"
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
	// Image replaces the backend's image for this group. Keep it on the leader's Mooncake version.
	// +optional
	// +k8s:validation:maxLength=512
	Image string `json:"image,omitempty"`
	// Transport replaces the whole of the backend's transport for this group, even if it is empty.
	// +optional
	Transport *Transport `json:"transport,omitempty"`
	// FabricInterfaceCount is how many of transport.deviceResource each member requests.
	// +optional
	// +default=1
	// +k8s:validation:minimum=1
	// +k8s:validation:maximum=64
	FabricInterfaceCount int32 `json:"fabricInterfaceCount,omitempty"`

	PodSettings `json:",inline"`

	// Affinity narrows the nodes further than nodeSelector does. Changing it restarts no member, but
	// stops those whose nodes it no longer allows.
	// +optional
	Affinity *corev1.Affinity `json:"affinity,omitempty"`
	// SecurityContext is merged over the member container's. Added capabilities join those that the
	// transport needs.
	// +optional
	SecurityContext *corev1.SecurityContext `json:"securityContext,omitempty"`
	// RuntimeClassName selects the container runtime, as an accelerator may require.
	// +optional
	// +k8s:validation:maxLength=253
	RuntimeClassName string `json:"runtimeClassName,omitempty"`
	// HostPaths are mounted from the node, such as a vendor's driver.
	// +optional
	// +listType=atomic
	// +k8s:validation:maxItems=16
	HostPaths []HostPath `json:"hostPaths,omitempty"`
	// LocalDisks gives each member a directory on its node for values evicted from memory. The first
	// one in a backend, and removing the last, restarts the leader.
	// +optional
	// +listType=atomic
	// +k8s:validation:maxItems=1
	LocalDisks []LocalDisk `json:"localDisks,omitempty"`
}

// HostPath mounts a path of the node into a member.
type HostPath struct {
	// Path is an absolute path on the node.
	// +required
	// +k8s:validation:minLength=1
	// +k8s:validation:maxLength=1024
	Path string `json:"path"`
	// MountPath is where the member sees it. Left out, it is the same as path.
	// +optional
	// +k8s:validation:maxLength=1024
	MountPath string `json:"mountPath,omitempty"`
	// Type is what the kubelet checks the path to be, as in a hostPath volume.
	// +optional
	Type corev1.HostPathType `json:"type,omitempty"`
	// ReadOnly keeps the member from writing there.
	// +optional
	ReadOnly bool `json:"readOnly,omitempty"`
}

// LocalDisk is a member's disk tier.
type LocalDisk struct {
	// Path is a directory on each node. It must exist and be writable by the member, which is
	// uid 65532 unless securityContext or the transport says otherwise. It cannot be changed.
	// +required
	// +k8s:validation:minLength=1
	// +k8s:validation:maxLength=1024
	Path string `json:"path"`
	// Capacity is the most that each member keeps there. Left out, it is 90% of the file system.
	// +optional
	Capacity *resource.Quantity `json:"capacity,omitempty"`
	// KeyLimit is the most keys that each member keeps there. The store heeds it only while
	// eviction is off.
	// +optional
	// +k8s:validation:minimum=1
	KeyLimit *int64 `json:"keyLimit,omitempty"`
	// CleanAfterDelete empties the directory on each node when the backend is deleted, unless the
	// path is a symbolic link.
	// +optional
	CleanAfterDelete bool `json:"cleanAfterDelete,omitempty"`
	// Eviction says how a full disk makes room.
	// +optional
	// +default={}
	Eviction *DiskEviction `json:"eviction,omitempty"`
}

// EvictionPolicy says which values leave a full disk first.
// +enum
type EvictionPolicy string

const (
	// EvictionFIFO evicts what was written first.
	EvictionFIFO EvictionPolicy = "FIFO"
	// EvictionLRU evicts what was read least recently.
	EvictionLRU EvictionPolicy = "LRU"
)

// DiskEviction says how a full disk makes room.
type DiskEviction struct {
	// Enabled drops old values for new ones. With false, a full disk takes no more.
	// +optional
	// +default=true
	Enabled *bool `json:"enabled,omitempty"`
	// Policy says which values go first.
	// +optional
	// +default="FIFO"
	Policy EvictionPolicy `json:"policy,omitempty"`
	// Watermark says when eviction starts and stops. Left out, the store decides.
	// +optional
	Watermark *Watermark `json:"watermark,omitempty"`
}

// Watermark is a pair of fill levels, in percent of the disk's capacity.
type Watermark struct {
	// High is the level at which eviction starts.
	// +required
	// +k8s:validation:minimum=2
	// +k8s:validation:maximum=100
	High int32 `json:"high"`
	// Low is the level at which eviction stops. It must be below high.
	// +required
	// +k8s:validation:minimum=1
	// +k8s:validation:maximum=99
	Low int32 `json:"low"`
}
