package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// KVCachePool offers part of a backend to namespaces.
//
// +genclient
// +genclient:nonNamespaced
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
type KVCachePool struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec describes the pool.
	// +required
	Spec PoolSpec `json:"spec"`
	// Status is what the operator last observed.
	// +optional
	Status PoolStatus `json:"status,omitzero"`
}

// KVCachePoolList is a list of pools.
//
// +k8s:deepcopy-gen:interfaces=k8s.io/apimachinery/pkg/runtime.Object
type KVCachePoolList struct {
	metav1.TypeMeta `json:",inline"`
	// +optional
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []KVCachePool `json:"items"`
}

// PoolSpec describes a pool.
type PoolSpec struct {
	// Backends names exactly one KVCacheBackend, which other pools may share. It cannot be changed.
	// +required
	// +listType=atomic
	// +k8s:validation:minItems=1
	// +k8s:validation:maxItems=1
	// +k8s:validation:items:minLength=1
	// +k8s:validation:items:maxLength=253
	Backends []string `json:"backends"`
	// Quota is how much the pool offers.
	// +required
	Quota PoolQuota `json:"quota"`
	// AllowedNamespaces selects, by their labels, the namespaces that may hold or share a Binding. Left out, any may.
	// A Binding that no longer fits keeps its domain and its running Pods, and gets no new ones.
	// +optional
	AllowedNamespaces *metav1.LabelSelector `json:"allowedNamespaces,omitempty"`
}

// Allows reports whether a namespace with these labels may use the pool. An invalid selector allows none.
func (s *PoolSpec) Allows(namespace map[string]string) bool {
	selector, err := metav1.LabelSelectorAsSelector(s.AllowedNamespaces)
	return s.AllowedNamespaces == nil || err == nil && selector.Matches(labels.Set(namespace))
}

// PoolQuota is how much a pool offers.
type PoolQuota struct {
	// Total bounds each Binding's ceiling. Ceilings may add up to more, which QuotaWithinTotal reports.
	// Under quotaPolicy Fair it bounds the sum of the grants too.
	// +required
	Total resource.Quantity `json:"total"`
}

// PoolStatus is what the operator last observed of a pool.
type PoolStatus struct {
	CommonStatus `json:",inline"`

	// ClientEndpoint is the address that engines dial.
	// +optional
	// +k8s:validation:maxLength=261
	ClientEndpoint string `json:"clientEndpoint,omitempty"`
	// Usage is what the pool's domains hold.
	// +optional
	Usage *PoolUsage `json:"usage,omitempty"`
	// Domains lists the first 64 reuse domains in the pool.
	// +optional
	// +listType=atomic
	// +k8s:validation:maxItems=64
	Domains []Domain `json:"domains,omitempty"`
	// UsedBy lists the first 64 Bindings of the pool.
	// +optional
	// +listType=atomic
	// +k8s:validation:maxItems=64
	UsedBy []Reference `json:"usedBy,omitempty"`
}

// PoolUsage is what a pool's domains hold.
type PoolUsage struct {
	// Total is the memory charged to all of them.
	// +required
	Total resource.Quantity `json:"total"`
	// TotalText is total, rounded for display.
	// +optional
	// +k8s:validation:maxLength=16
	TotalText string `json:"totalText,omitempty"`
}
