package v1alpha1

import (
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// MaxBindingsPerBackend is the most Bindings that one backend takes. The policy ConfigMap and
// status.ledger hold that many at the longest domain name.
const MaxBindingsPerBackend = 2000

// LedgerStatus keeps what the Bindings alone cannot tell about a store's tenants. It names each by its domain.
type LedgerStatus struct {
	// Tenants are the tenants that the operator created on an external store. It changes no other.
	// +optional
	// +listType=atomic
	// +k8s:validation:maxItems=2000
	// +k8s:validation:items:maxLength=63
	Tenants []string `json:"tenants,omitempty"`
	// PendingRemovals are released domains that the store has yet to drop.
	// +optional
	// +listType=atomic
	// +k8s:validation:maxItems=2000
	PendingRemovals []Domain `json:"pendingRemovals,omitempty"`
	// Retired are released domains whose keys cannot be removed safely. Each one's tenant stays registered at one
	// byte. A later Binding of the name gets another tenant.
	// +optional
	// +listType=atomic
	// +k8s:validation:maxItems=2000
	Retired []Domain `json:"retired,omitempty"`
	// Kept are tenants that were found when a running store was adopted. Each keeps its keys until its
	// Binding returns. Take one off this list to have it released like any tenant without a Binding.
	// +optional
	// +listType=atomic
	// +k8s:validation:maxItems=2000
	// +k8s:validation:items:maxLength=63
	Kept []string `json:"kept,omitempty"`

	// Releases are the last 128 tenants that were given up, oldest first.
	// +optional
	// +listType=atomic
	// +k8s:validation:maxItems=128
	Releases []Release `json:"releases,omitempty"`
}

// MaxReleases bounds LedgerStatus.Releases.
const MaxReleases = 128

// ReleaseCause says why a tenant was given up.
// +enum
type ReleaseCause string

const (
	// ReleaseDeleted means that its Binding was deleted.
	ReleaseDeleted ReleaseCause = "Deleted"
	// ReleaseVanished means that no Binding explained it for too long.
	ReleaseVanished ReleaseCause = "Vanished"
	// ReleaseFlushed means that its Binding asked to start empty.
	ReleaseFlushed ReleaseCause = "Flushed"
	// ReleaseUnshared means that a namespace which had been shut out could have reached it.
	ReleaseUnshared ReleaseCause = "Unshared"
)

// Release is the lasting record of a tenant that was given up.
type Release struct {
	// Tenant is its name without the secret part.
	// +required
	// +k8s:validation:maxLength=68
	Tenant string `json:"tenant"`

	// Binding is the NAMESPACE/NAME of its holder, if that is known.
	// +optional
	// +k8s:validation:maxLength=317
	Binding string `json:"binding,omitempty"`

	// Cause says why it was given up.
	// +required
	Cause ReleaseCause `json:"cause"`

	// Time says when.
	// +required
	Time metav1.Time `json:"time"`

	// Size is the memory that it held then. It is absent if no leader served.
	// +optional
	Size *resource.Quantity `json:"size,omitempty"`

	// RemovedKeys counts the keys that the operator has removed from it.
	// +optional
	RemovedKeys int64 `json:"removedKeys,omitempty"`

	// GoneAt is when the store was first seen to have neither the tenant nor any of its keys.
	// +optional
	GoneAt *metav1.Time `json:"goneAt,omitempty"`
}
