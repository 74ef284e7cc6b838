package inject

import (
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// Target is the cache that an engine is pointed at.
type Target struct {
	// Address is the serving leader's host:port.
	Address string
	// Protocol is the transport, in the store's spelling.
	Protocol string
	// Tenant is empty if the store has no ledger.
	Tenant string
	// BlockSize and DType are the domain's shape, where it states one.
	BlockSize int32
	DType     string
	// KeyScope is the Binding's, and may be empty.
	KeyScope v1alpha1.KeyScope
	// DiskTier is true if members keep keys on disk.
	DiskTier bool
	// MixedProtocols is true if some members use another transport than Protocol.
	MixedProtocols bool
	// IPv6 is true if members are reached over IPv6.
	IPv6 bool
}

// TargetOf describes a Binding's cache. It reads no status, so a failover does not change it.
func TargetOf(c base.Config, backend *v1alpha1.KVCacheBackend, binding *v1alpha1.KVCachePoolBinding) Target {
	domain := binding.Spec.Domain
	target := Target{
		Address: c.ClientEndpoint(backend), DiskTier: backend.HasDiskTier(), IPv6: backend.Spec.IPFamily == v1alpha1.IPv6,
		BlockSize: domain.BlockSize, DType: domain.DType, KeyScope: binding.Spec.KeyScope,
	}
	target.Protocol, target.MixedProtocols = engineProtocol(backend)
	if backend.MultiTenancyEnabled() {
		target.Tenant = domain.TenantID()
	}
	return target
}

// engineProtocol is the members' transport if they agree on one, and otherwise the backend's.
func engineProtocol(backend *v1alpha1.KVCacheBackend) (protocol string, mixed bool) {
	protocols := base.Protocols(backend)
	if len(protocols) == 1 {
		return protocols[0], false
	}
	return base.Protocol(backend.TransportOf(nil).Protocol), len(protocols) > 1
}
