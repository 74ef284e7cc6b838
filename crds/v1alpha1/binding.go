package v1alpha1

import (
	"strconv"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// KVCachePoolBinding gives its namespace a quota in a pool, under one reuse domain.
//
// +genclient
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
type KVCachePoolBinding struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec describes the Binding.
	// +required
	Spec BindingSpec `json:"spec"`
	// Status is what the operator last observed.
	// +optional
	Status BindingStatus `json:"status,omitzero"`
}

// KVCachePoolBindingList is a list of Bindings.
//
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
type KVCachePoolBindingList struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []KVCachePoolBinding `json:"items"`
}

// BindingSpec describes a Binding.
type BindingSpec struct {
	// PoolRef names the pool. It cannot be changed.
	// +required
	PoolRef PoolReference `json:"poolRef"`
	// Quota is how much the namespace asks for.
	// +required
	Quota BindingQuota `json:"quota"`
	// Domain is the key space in which the namespace's engines share prefixes. It cannot be changed.
	// +optional
	// +default={}
	Domain Domain `json:"domain,omitzero"`
	// KeyScope says which of the domain's engines share keys. Model, the default, keeps apart those that
	// have loaded other weights or use another cache layout. Domain leaves the keys to the engines, which
	// can then read blocks of other weights. A change applies to Pods created afterwards.
	// +optional
	KeyScope KeyScope `json:"keyScope,omitempty"`

	// SharedWith names other namespaces whose Pods may use this Binding, as NAMESPACE/NAME and under its quota.
	// They can read and replace all of its keys. The pool must allow them too.
	// +optional
	// +listType=set
	// +k8s:validation:maxItems=32
	// +k8s:validation:items:maxLength=63
	// +k8s:validation:items:pattern="^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"
	SharedWith []string `json:"sharedWith,omitempty"`
}

// KeyScope says which of a domain's engines share keys.
// +enum
type KeyScope string

const (
	// KeyScopeDomain leaves the keys to the engines.
	KeyScopeDomain KeyScope = "Domain"
	// KeyScopeModel prefixes an engine's keys with a digest of its weights and cache layout.
	KeyScopeModel KeyScope = "Model"
)

// PoolReference names a KVCachePool.
type PoolReference struct {
	// Name is the pool's name.
	// +required
	// +k8s:validation:minLength=1
	// +k8s:validation:maxLength=253
	Name string `json:"name"`
}

// BindingQuota is how much a namespace asks for.
type BindingQuota struct {
	// Ceiling is the most memory that the domain may hold. The store grants less when the ceilings
	// on a backend add up to more than its memory. Changing it restarts nothing.
	// +required
	Ceiling resource.Quantity `json:"ceiling"`
	// Guaranteed is a floor on the grant, at most the ceiling, that is never lent to others. It takes
	// effect under the backend's quotaPolicy Fair.
	// +optional
	Guaranteed *resource.Quantity `json:"guaranteed,omitempty"`
}

// Domain is a key space whose engines lay out their cache blocks alike.
type Domain struct {
	// Name is held by one Binding per backend. The store's tenant is the name with a secret suffix, except
	// for default, which any client that reaches the store can use.
	// +optional
	// +default="default"
	// +k8s:validation:maxLength=63
	// +k8s:validation:pattern="^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"
	Name string `json:"name,omitempty"`
	// BlockSize is the number of tokens in a cache block. Injected engines are started with it.
	// +optional
	// +k8s:validation:minimum=1
	// +k8s:validation:maximum=1048576
	BlockSize int32 `json:"blockSize,omitempty"`
	// DType is the cache's data type, such as bfloat16. Injected engines are started with it. The
	// value auto is refused, since two engines could resolve it differently.
	// +optional
	// +k8s:validation:maxLength=32
	// +k8s:validation:pattern="^[A-Za-z0-9][A-Za-z0-9_]*$"
	DType string `json:"dtype,omitempty"`
}

// Claim is the ledger's answer to a Binding's request for its domain.
// +enum
type Claim string

const (
	// ClaimHeld means that the domain's keys are this Binding's.
	ClaimHeld Claim = "Held"
	// ClaimRefused means that they are not, or not yet, so no Pod is injected.
	ClaimRefused Claim = "Refused"
)

// Reach says whose clients can get at a domain's keys.
// +enum
type Reach string

const (
	// ReachOwn is the Binding's namespace and those that it is shared with.
	ReachOwn Reach = "OwnNamespaces"
	// ReachBound is every namespace that holds or shares a Binding on the backend.
	ReachBound Reach = "BoundNamespaces"
	// ReachAnyone is every client that can connect to the store.
	ReachAnyone Reach = "Anyone"
)

// BindingStatus is what the operator last observed of a Binding.
type BindingStatus struct {
	CommonStatus `json:",inline"`

	// Claim says whether the Binding has been given its domain. It is absent until that can be decided.
	// +optional
	Claim Claim `json:"claim,omitempty"`
	// Tenant is the name of the domain's tenant in the store, without its secret part.
	// +optional
	// +k8s:validation:maxLength=68
	Tenant string `json:"tenant,omitempty"`

	// Reach says whose clients can get at the domain's keys.
	// +optional
	Reach Reach `json:"reach,omitempty"`

	// SharedWith lists the namespaces of spec.sharedWith that the pool allows.
	// +optional
	// +listType=atomic
	// +k8s:validation:maxItems=32
	// +k8s:validation:items:maxLength=63
	SharedWith []string `json:"sharedWith,omitempty"`

	// FormerlySharedWith lists namespaces that may still know the tenant's name, and cannot reach the store.
	// If one can again, the domain gets a new tenant.
	// +optional
	// +listType=atomic
	// +k8s:validation:maxItems=32
	// +k8s:validation:items:maxLength=63
	FormerlySharedWith []string `json:"formerlySharedWith,omitempty"`

	// RequestedQuota is what the operator asks of the store: the ceiling, or under quotaPolicy Fair the domain's share.
	// +optional
	RequestedQuota *resource.Quantity `json:"requestedQuota,omitempty"`
	// EffectiveQuota is what the store grants.
	// +optional
	EffectiveQuota *resource.Quantity `json:"effectiveQuota,omitempty"`
	// EffectiveQuotaText is effectiveQuota, rounded for display.
	// +optional
	// +k8s:validation:maxLength=16
	EffectiveQuotaText string `json:"effectiveQuotaText,omitempty"`
	// Usage is the memory charged to the domain. Disk is not charged.
	// +optional
	Usage *resource.Quantity `json:"usage,omitempty"`
	// UsageText is usage, rounded for display.
	// +optional
	// +k8s:validation:maxLength=16
	UsageText string `json:"usageText,omitempty"`
	// OverQuota is true while the domain holds more than its grant, as after the grant has shrunk.
	// +optional
	OverQuota *bool `json:"overQuota,omitempty"`
	// UsedBy lists the first 64 injected Pods that have not finished. They hold the Binding's release.
	// +optional
	// +listType=atomic
	// +k8s:validation:maxItems=64
	UsedBy []Reference `json:"usedBy,omitempty"`
	// Flush is the outcome of the last request to empty the domain.
	// +optional
	Flush *FlushStatus `json:"flush,omitempty"`
}

// AnnotationFlush asks for a Binding's domain to be emptied, once for each value. The value is the Binding's
// UID, a slash and any text, so that a copy of the Binding from a backup asks for nothing.
const AnnotationFlush = GroupName + "/flush"

// FlushNewTenant ends a value of AnnotationFlush that asks for a new tenant, which only Pods made afterwards are told.
const FlushNewTenant = "/new-tenant"

// FlushRefusal says why no key of a backend can be removed, or is empty. disks is true if a Pod of it still has a disk tier.
func FlushRefusal(backend *KVCacheBackend, disks bool) string {
	switch subject := "KVCacheBackend " + strconv.Quote(backend.Name); {
	case !backend.MultiTenancyEnabled():
		return subject + " has no tenant ledger, so it cannot tell one domain's keys from another's."
	case backend.Managed() == nil:
		return subject + " is an external store, from which the operator removes no keys."
	case disks || backend.HasDiskTier():
		return subject + " has a disk tier, from which one domain's keys cannot be removed."
	}
	return ""
}

// FlushStatus is the outcome of a request to empty a domain.
type FlushStatus struct {
	// Request is the value of the annotation that it answers.
	// +required
	// +k8s:validation:maxLength=128
	Request string `json:"request"`
	// Emptied is true if the domain was seen to hold nothing.
	// +required
	Emptied bool `json:"emptied"`
	// Message says what was done, or why not.
	// +optional
	// +k8s:validation:maxLength=2048
	Message string `json:"message,omitempty"`
}
