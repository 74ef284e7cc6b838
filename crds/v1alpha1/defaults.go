package v1alpha1

import (
	"cmp"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
)

// Defaults that are not enum constants.
const (
	DefaultStoreImage      = "gpustack/mirrored-mooncake:0.3.13.post1-cpu"
	DefaultGroupName       = "default"
	DefaultDomainName      = "default"
	DefaultMemberPort      = 8080
	DefaultLocalBufferSize = "128Mi"
	DefaultMaxUnavailable  = "10%"
	DefaultEFAResource     = "vpc.amazonaws.com/efa"
)

// SetDefaults fills in what the CRD schema would. The image and handover are not among those:
// their defaults depend on what already runs.
func (s *BackendSpec) SetDefaults() {
	s.Type = cmp.Or(s.Type, BackendMooncake)
	s.QuotaPolicy = cmp.Or(s.QuotaPolicy, QuotaFair)
	s.Transport = cmp.Or(s.Transport, &Transport{})
	s.Transport.setDefaults()
	managed := s.Connection.Managed
	if managed == nil {
		return
	}
	managed.NetworkPolicy = managed.NetworkPolicyMode()
	managed.Leader = cmp.Or(managed.Leader, &Leader{})
	managed.Leader.setDefaults()
	for i := range managed.Members {
		managed.Members[i].setDefaults()
	}
}

// SetDefaults fills in what the CRD schema would.
func (s *BindingSpec) SetDefaults() {
	s.Domain.Name = s.Domain.TenantID()
}

// Defaulted returns the backend with its defaults filled in. Only the spec is a copy: metadata and
// status are shared with the receiver and must not be changed.
func (b *KVCacheBackend) Defaulted() *KVCacheBackend {
	defaulted := &KVCacheBackend{TypeMeta: b.TypeMeta, ObjectMeta: b.ObjectMeta, Spec: *b.Spec.DeepCopy(), Status: b.Status}
	defaulted.Spec.SetDefaults()
	return defaulted
}

func (t *Transport) setDefaults() {
	if t != nil {
		t.Protocol = cmp.Or(t.Protocol, ProtocolAuto)
	}
}

func (l *Leader) setDefaults() {
	l.Replicas = ptr.To(l.ReplicaCount())
	l.ElectionBackend = l.Election()
	l.MemberAddressing = cmp.Or(l.MemberAddressing, AddressingService)
	l.MultiTenancy = ptr.To(l.MultiTenancyEnabled())
	l.AllocationStrategy = l.Allocation()
}

func (g *MemberGroup) setDefaults() {
	g.Name = g.GroupName()
	g.Medium = cmp.Or(g.Medium, MediumDRAM)
	g.LocalBufferSize = cmp.Or(g.LocalBufferSize, ptr.To(resource.MustParse(DefaultLocalBufferSize)))
	g.Port = cmp.Or(g.Port, DefaultMemberPort)
	g.MaxUnavailable = cmp.Or(g.MaxUnavailable, ptr.To(intstr.FromString(DefaultMaxUnavailable)))
	g.FabricInterfaceCount = cmp.Or(g.FabricInterfaceCount, 1)
	g.Transport.setDefaults()
	for i := range g.LocalDisks {
		disk := &g.LocalDisks[i]
		disk.Eviction = cmp.Or(disk.Eviction, &DiskEviction{})
		disk.Eviction.Enabled = cmp.Or(disk.Eviction.Enabled, ptr.To(true))
		disk.Eviction.Policy = cmp.Or(disk.Eviction.Policy, EvictionFIFO)
	}
}
