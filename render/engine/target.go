// Package engine says what an engine must be told of a cache, and whether a running one was told that.
package engine

import (
	"cmp"
	"slices"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/running"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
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

	// MemberTTLSeconds is how long the leader lists a silent member, or zero if that is Mooncake's default.
	MemberTTLSeconds int

	ledger bool
}

// Scope returns KeyScope, or its default.
func (t Target) Scope() v1alpha1.KeyScope { return cmp.Or(t.KeyScope, v1alpha1.KeyScopeModel) }

// StallSeconds is how long a transfer must wait for a silent member. Bytes that wait in a paused member land when
// it resumes, so their place may not be freed before the leader has dropped that member.
func (t Target) StallSeconds() int {
	const margin = 5
	return min(max(t.MemberTTLSeconds, base.DefaultClientTTLSeconds), base.MaxClientTTLSeconds) + margin
}

// TargetOf describes a backend's cache as it runs. The store's health plays no part, so a failover does not change it.
func TargetOf(cfg base.Config, backend *v1alpha1.KVCacheBackend, store running.Store) Target {
	protocols := store.Protocols(backend)
	target := Target{
		Address: cfg.ClientEndpoint(backend), DiskTier: store.HasDisks(backend), IPv6: store.IPv6(backend),
		Protocol: base.Protocol(backend.TransportOf(nil).Protocol), MixedProtocols: len(protocols) > 1, ledger: store.HasLedger(backend),
	}
	for _, leader := range store.Leaders(backend) {
		if ttl := base.ClientTTLSeconds(leader); ttl > base.DefaultClientTTLSeconds {
			target.MemberTTLSeconds = max(target.MemberTTLSeconds, ttl)
		}
	}
	// In the middle of a change, the new transport is the one that will last.
	if wanted := base.Protocols(backend); len(wanted) == 1 {
		target.Protocol = wanted[0]
	}
	if len(protocols) > 0 && !slices.Contains(protocols, target.Protocol) {
		target.Protocol = protocols[0]
	}
	return target
}

// HasTenants reports whether engines must be told their tenant.
func (t Target) HasTenants() bool { return t.ledger }

// For fills in a Binding's part. The tenant is only the public part of its name, or the domain until it has one.
func (t Target) For(binding *v1alpha1.KVCachePoolBinding) Target {
	domain := binding.Spec.Domain
	t.BlockSize, t.DType, t.KeyScope = domain.BlockSize, domain.DType, binding.Spec.KeyScope
	if t.ledger {
		t.Tenant = cmp.Or(tenants.Shown(binding), domain.TenantID())
	}
	return t
}
