package v1alpha1

// MaxBindingsPerBackend is the most Bindings that one backend takes. The policy ConfigMap and
// status.ledger hold that many at the longest domain name.
const MaxBindingsPerBackend = 2000

// LedgerStatus keeps what the Bindings alone cannot tell about a store's tenants.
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
	// Retired are released domains whose keys cannot be removed safely. Each stays registered at one
	// byte, and can be bound again only with the same blockSize and dtype.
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
}
