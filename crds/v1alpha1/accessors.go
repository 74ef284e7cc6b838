package v1alpha1

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Managed returns the managed connection, or nil for an external backend.
func (b *KVCacheBackend) Managed() *Managed { return b.Spec.Connection.Managed }

// Leader returns the leader block. It may be nil, on which Leader's accessors give the defaults.
func (b *KVCacheBackend) Leader() *Leader {
	if b.Managed() == nil {
		return nil
	}
	return b.Managed().Leader
}

// Groups returns the member groups, of which an external backend has none.
func (b *KVCacheBackend) Groups() []MemberGroup {
	if b.Managed() == nil {
		return nil
	}
	return b.Managed().Members
}

// MultiTenancyEnabled is false only for a managed backend that turns the tenant ledger off.
func (b *KVCacheBackend) MultiTenancyEnabled() bool { return b.Leader().MultiTenancyEnabled() }

// HasDiskTier reports whether any group of the spec has a local disk.
func (b *KVCacheBackend) HasDiskTier() bool {
	return slices.ContainsFunc(b.Groups(), func(g MemberGroup) bool { return len(g.LocalDisks) > 0 })
}

// TearingDown reports whether the backend's children are being removed or disowned, so that nothing
// may make them again. A deleted backend keeps running until no pool uses it.
func (b *KVCacheBackend) TearingDown() bool {
	collecting := slices.Contains(b.Finalizers, metav1.FinalizerDeleteDependents) || slices.Contains(b.Finalizers, metav1.FinalizerOrphanDependents)
	return b.Released() || (b.DeletionTimestamp != nil && collecting)
}

// Released reports whether the backend was deleted and has since been found to have no pool.
func (b *KVCacheBackend) Released() bool {
	return b.DeletionTimestamp != nil && b.Status.ReleasedAt != nil
}

// TransportOf returns the transport in force for a group, or for the backend itself if group is nil.
func (b *KVCacheBackend) TransportOf(group *MemberGroup) Transport {
	var transport Transport
	if group != nil && group.Transport != nil {
		transport = *group.Transport
	} else if b.Spec.Transport != nil {
		transport = *b.Spec.Transport
	}
	transport.setDefaults()
	if transport.Protocol == ProtocolEFA {
		transport.DeviceResource = cmp.Or(transport.DeviceResource, DefaultEFAResource)
	}
	return transport
}

// NetworkPolicyMode returns networkPolicy or its default.
func (m *Managed) NetworkPolicyMode() NetworkPolicyMode {
	return cmp.Or(m.NetworkPolicy, NetworkPolicyBoundNamespaces)
}

// DividesFairly is true unless quotaPolicy is Proportional.
func (b *KVCacheBackend) DividesFairly() bool { return b.Spec.QuotaPolicy != QuotaProportional }

// KeepsUnboundOut reports whether only namespaces that hold or share a Binding may reach the store.
func (b *KVCacheBackend) KeepsUnboundOut() bool {
	return b.Managed() != nil && b.Managed().NetworkPolicyMode() == NetworkPolicyBoundNamespaces
}

// Address returns the address of the named endpoint, or "" if there is none.
func Address(endpoints []Endpoint, name EndpointName) string {
	for _, endpoint := range endpoints {
		if endpoint.Name == name {
			return endpoint.Address
		}
	}
	return ""
}

// ReplicaCount returns replicas or its default.
func (l *Leader) ReplicaCount() int32 {
	if l == nil || l.Replicas == nil {
		return 1
	}
	return *l.Replicas
}

// Election returns electionBackend or its default.
func (l *Leader) Election() ElectionBackend {
	if l == nil {
		return ElectionKubernetes
	}
	return cmp.Or(l.ElectionBackend, ElectionKubernetes)
}

// Addressing returns how members really find the leader: by the Lease only under Mooncake's own election.
func (l *Leader) Addressing() MemberAddressing {
	if l != nil && l.MemberAddressing == AddressingLease && l.Mode().Native {
		return AddressingLease
	}
	return AddressingService
}

// MultiTenancyEnabled is true unless multiTenancy is explicitly false.
func (l *Leader) MultiTenancyEnabled() bool {
	return l == nil || l.MultiTenancy == nil || *l.MultiTenancy
}

// Allocation returns allocationStrategy or its default.
func (l *Leader) Allocation() AllocationStrategy {
	if l == nil {
		return AllocationFreeRatioFirst
	}
	return cmp.Or(l.AllocationStrategy, AllocationFreeRatioFirst)
}

// GroupName returns the group's name or its default.
func (g *MemberGroup) GroupName() string { return cmp.Or(g.Name, DefaultGroupName) }

// Disk returns the group's disk tier, or nil.
func (g *MemberGroup) Disk() *LocalDisk {
	if len(g.LocalDisks) == 0 {
		return nil
	}
	return &g.LocalDisks[0]
}

// BackendName returns the name of the pool's one backend.
func (p *KVCachePool) BackendName() string {
	if len(p.Spec.Backends) == 0 {
		return ""
	}
	return p.Spec.Backends[0]
}

// TenantID returns the domain's name or its default, with which its tenant's name begins. It is never empty.
func (d Domain) TenantID() string { return cmp.Or(d.Name, DefaultDomainName) }
