package v1alpha1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// KVCacheBackend is one Mooncake store: a leader that keeps the index and members that lend their
// nodes' memory, or a store that runs elsewhere.
//
// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
type KVCacheBackend struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec describes the store.
	// +required
	Spec BackendSpec `json:"spec"`
	// Status is what the operator last observed.
	// +optional
	Status BackendStatus `json:"status,omitzero"`
}

// KVCacheBackendList is a list of backends.
//
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
type KVCacheBackendList struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []KVCacheBackend `json:"items"`
}

// BackendType names a kind of store.
// +enum
type BackendType string

// BackendMooncake is Mooncake Store.
const BackendMooncake BackendType = "Mooncake"

// BackendSpec describes a store.
type BackendSpec struct {
	// Type is the kind of store. It cannot be changed.
	// +optional
	// +default="Mooncake"
	Type BackendType `json:"type,omitempty"`
	// Image runs the leader and the members of a managed store. Left out, it is set once to the
	// operator's default, so that a later default restarts nothing. Changing it restarts each part that has no image of its own.
	// +optional
	// +k8s:validation:maxLength=512
	Image string `json:"image,omitempty"`
	// ImagePullPolicy applies to the store's images. Left out, Kubernetes chooses by the tag.
	// +optional
	ImagePullPolicy corev1.PullPolicy `json:"imagePullPolicy,omitempty"`
	// ImagePullSecrets name Secrets in the store namespace.
	// +optional
	// +listType=atomic
	// +k8s:validation:maxItems=16
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`
	// Transport is how cached data travels between members and engines.
	// +optional
	// +default={}
	Transport *Transport `json:"transport,omitempty"`
	// IPFamily is the family of the Pods' first address, on which members and engines reach each other.
	// Left out, it is IPv4. IPv6 needs Mooncake 0.3.13 or later. Changing it restarts the store.
	// +optional
	IPFamily IPFamily `json:"ipFamily,omitempty"`
	// QuotaPolicy says how memory is divided among the Bindings. Under Proportional, ceilings that add up
	// to more than the memory all shrink alike, however idle they are. Under Fair, memory follows demand,
	// and guarantees and each pool's total hold. Changing it restarts nothing.
	// +optional
	// +default="Fair"
	QuotaPolicy QuotaPolicy `json:"quotaPolicy,omitempty"`
	// Connection says whether the operator runs the store or uses one that runs elsewhere.
	// +required
	Connection Connection `json:"connection"`
}

// IPFamily names a version of the Internet Protocol.
// +enum
type IPFamily string

const (
	// IPv4 is version 4.
	IPv4 IPFamily = "IPv4"
	// IPv6 is version 6.
	IPv6 IPFamily = "IPv6"
)

// QuotaPolicy says how a backend's memory is divided.
// +enum
type QuotaPolicy string

const (
	// QuotaProportional asks the store for each ceiling, and lets it shrink them all alike.
	QuotaProportional QuotaPolicy = "Proportional"
	// QuotaFair has the operator divide the memory by guarantees and demand.
	QuotaFair QuotaPolicy = "Fair"
)

// Protocol names a data transport.
// +enum
type Protocol string

const (
	// ProtocolAuto is TCP.
	ProtocolAuto Protocol = "Auto"
	// ProtocolTCP uses the Pod network.
	ProtocolTCP Protocol = "TCP"
	// ProtocolRDMA uses InfiniBand or RoCE on the host network.
	ProtocolRDMA Protocol = "RDMA"
	// ProtocolEFA uses the AWS Elastic Fabric Adapter on the host network.
	ProtocolEFA Protocol = "EFA"
	// ProtocolCANN uses Huawei Ascend's transport.
	ProtocolCANN Protocol = "CANN"
	// ProtocolROCM is TCP, since the store has no transport of AMD's.
	ProtocolROCM Protocol = "ROCM"
	// ProtocolMUSA is TCP, since the store has no transport of Moore Threads'.
	ProtocolMUSA Protocol = "MUSA"
	// ProtocolMACA is TCP, since the store has no transport of MetaX's.
	ProtocolMACA Protocol = "MACA"
)

// Transport selects a data transport and the device that it needs.
type Transport struct {
	// Protocol is the transport.
	// +optional
	// +default="Auto"
	Protocol Protocol `json:"protocol,omitempty"`
	// DeviceResource is the resource name under which a device plugin offers the fabric's interfaces.
	// RDMA requires it, because a member without a device falls back to TCP and says nothing.
	// For EFA it is vpc.amazonaws.com/efa when left out.
	// +optional
	// +k8s:validation:maxLength=317
	DeviceResource corev1.ResourceName `json:"deviceResource,omitempty"`
}

// Connection has exactly one of its two fields, and the choice cannot be changed.
type Connection struct {
	// Managed has the operator run the store.
	// +optional
	Managed *Managed `json:"managed,omitempty"`
	// External uses a store that runs elsewhere. The operator creates nothing for it.
	// +optional
	External *External `json:"external,omitempty"`
}

// NetworkPolicyMode says who may reach a managed store.
// +enum
type NetworkPolicyMode string

const (
	// NetworkPolicyAdminOnly keeps the leader's admin port to the operator and the monitoring namespaces, and closes the members' REST port.
	NetworkPolicyAdminOnly NetworkPolicyMode = "AdminOnly"
	// NetworkPolicyBoundNamespaces also keeps the rest of the store to namespaces that hold or share a Binding.
	NetworkPolicyBoundNamespaces NetworkPolicyMode = "BoundNamespaces"
	// NetworkPolicyNone makes no NetworkPolicy.
	NetworkPolicyNone NetworkPolicyMode = "None"
)

// Managed describes a store that the operator runs.
type Managed struct {
	// Leader keeps the index of the cache.
	// +optional
	// +default={}
	Leader *Leader `json:"leader,omitempty"`
	// Members are the groups of nodes that lend memory.
	// +required
	// +listType=map
	// +listMapKey=name
	// +k8s:validation:minItems=1
	// +k8s:validation:maxItems=32
	Members []MemberGroup `json:"members"`
	// DiskWrites says when values go to the members' localDisks. With Always, what has reached disk
	// survives a leader's crash and a member's restart. Left out, it is OnEviction.
	// Under KeepCache, Mooncake 0.3.14 always writes as with Always.
	// +optional
	DiskWrites DiskWrites `json:"diskWrites,omitempty"`
	// Updates says when an edit may restart the store's Pods. Left out, it does so at once.
	// +optional
	Updates *Updates `json:"updates,omitempty"`
	// ScaleIn says how a member leaves.
	// +optional
	ScaleIn *ScaleIn `json:"scaleIn,omitempty"`
	// NetworkPolicy says who may reach the store. Neither the leader's admin port nor the members'
	// REST port has authentication.
	// +optional
	// +default="BoundNamespaces"
	NetworkPolicy NetworkPolicyMode `json:"networkPolicy,omitempty"`
}

// ScaleIn says how a member leaves.
type ScaleIn struct {
	// MoveTimeoutSeconds is how long a member that is to stop may take to move its keys to the others,
	// and so the longest that a drain of its node waits. Left out, it is 300. With 0, no key is moved.
	// Changing it restarts the members.
	// +optional
	// +k8s:validation:minimum=0
	// +k8s:validation:maximum=3600
	MoveTimeoutSeconds *int32 `json:"moveTimeoutSeconds,omitempty"`
	// GracePeriodSeconds is how long a member with a disk keeps running after it has deregistered the
	// disk, so that reads under way can finish.
	// +optional
	// +k8s:validation:minimum=0
	// +k8s:validation:maximum=3600
	GracePeriodSeconds int32 `json:"gracePeriodSeconds,omitempty"`
}

// External locates a store that runs elsewhere.
type External struct {
	// Endpoints are the store's Client and Admin addresses. Both are required.
	// +required
	// +listType=map
	// +listMapKey=name
	// +k8s:validation:minItems=2
	// +k8s:validation:maxItems=2
	Endpoints []Endpoint `json:"endpoints"`
}

// EndpointName tells a store's two addresses apart.
// +enum
type EndpointName string

const (
	// EndpointClient is the RPC address that engines and members dial.
	EndpointClient EndpointName = "Client"
	// EndpointAdmin is the HTTP address for health, metrics and quotas.
	EndpointAdmin EndpointName = "Admin"
)

// Endpoint is one address of a store.
type Endpoint struct {
	// Name says what the address is for.
	// +required
	Name EndpointName `json:"name"`
	// Address is host:port, with an IPv6 host in brackets.
	// +required
	// +k8s:validation:minLength=3
	// +k8s:validation:maxLength=261
	Address string `json:"address"`
}

// PodMetadata is added to a role's Pods. Changing it restarts them.
type PodMetadata struct {
	// Labels are added to each Pod.
	// +optional
	// +k8s:validation:maxProperties=64
	Labels map[string]string `json:"labels,omitempty"`
	// Annotations are added to each Pod.
	// +optional
	// +k8s:validation:maxProperties=64
	Annotations map[string]string `json:"annotations,omitempty"`
}

// PodSettings are the fields that the leader and a member group have in common.
type PodSettings struct {
	// ExtraArgs come after the arguments that the operator renders, each as one -key=value entry.
	// A key that the operator sets, or one that is unsafe, is refused.
	// +optional
	// +listType=atomic
	// +k8s:validation:maxItems=64
	// +k8s:validation:items:maxLength=4096
	ExtraArgs []string `json:"extraArgs,omitempty"`
	// ExtraEnv comes after the variables that the operator renders. Of those it may override only
	// MC_RPC_TIMEOUT_MS and MC_RPC_CONNECT_TIMEOUT_MS.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +k8s:validation:maxItems=64
	ExtraEnv []corev1.EnvVar `json:"extraEnv,omitempty"`
	// Resources are merged over the requests that the operator derives.
	// +optional
	Resources *corev1.ResourceRequirements `json:"resources,omitempty"`
	// NodeSelector limits the Pods to nodes with these labels. A member group runs one member on
	// each such node.
	// +optional
	// +k8s:validation:maxProperties=64
	NodeSelector map[string]string `json:"nodeSelector,omitempty"`
	// Tolerations let the Pods run on tainted nodes.
	// +optional
	// +listType=atomic
	// +k8s:validation:maxItems=64
	Tolerations []corev1.Toleration `json:"tolerations,omitempty"`
	// PriorityClassName sets the Pods' priority.
	// +optional
	// +k8s:validation:maxLength=253
	PriorityClassName string `json:"priorityClassName,omitempty"`
	// PodMetadata adds labels and annotations to the Pods.
	// +optional
	PodMetadata *PodMetadata `json:"podMetadata,omitempty"`
}
