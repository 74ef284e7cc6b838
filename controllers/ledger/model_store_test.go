package ledger

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kvcache-operator/kvcache-operator/controllers/store"
	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
)

// master is the model's store.
type master struct {
	down, ledgerOff, lacksRemoveAll, readOnly, evictsEarly bool
	// stuck makes a purge leave a write that is under way.
	stuck    bool
	term     uint64
	since    time.Time
	capacity int64
	tenants  map[string]*tenant
	// disk has the keys that outlive a leader.
	disk map[string]written
}

type tenant struct {
	requested int64
	written
}

// written is a tenant's keys, and who wrote them.
type written struct {
	bytes  int64
	author types.UID
}

// failover starts a leader with no keys in memory, from some version of the policy.
func (m *model) failover(policy map[string]int64) {
	s := m.master
	s.down, s.term, s.since, s.tenants = false, s.term+1, m.now, map[string]*tenant{}
	for name, bytes := range policy {
		s.tenants[name] = &tenant{requested: bytes}
	}
}

// handOver is a failover that keeps the keys, also of a tenant that the policy lacks.
func (m *model) handOver(policy map[string]int64) {
	before := m.master.tenants
	m.failover(policy)
	for name, t := range before {
		if t.bytes > 0 {
			m.master.tenants[name] = &tenant{requested: policy[name], written: t.written}
		}
	}
}

// tenantOf returns the tenant that admission would give a Binding's Pods.
func (m *model) tenantOf(name string) string {
	binding := m.binding(name)
	if m.master.ledgerOff {
		return v1alpha1.DefaultDomainName
	}
	record, _ := json.Marshal(m.saved)
	return tenants.Find(string(record), tenants.Shown(binding))
}

// write stores keys under a Binding's tenant, if the leader knows it.
func (m *model) write(name string, bytes int64) {
	binding, id := m.binding(name), m.tenantOf(name)
	if m.master.ledgerOff {
		m.master.tenants[id] = &tenant{requested: bytes + leastQuota}
	}
	if t := m.master.tenants[id]; t != nil && t.requested > leastQuota && !m.master.down {
		t.written = written{bytes: bytes, author: binding.UID}
		if m.backend.HasDiskTier() {
			m.master.disk[id] = t.written
		}
	}
}

// reads is how much a Binding's Pods would find.
func (m *model) reads(name string) int64 { return m.keys(m.tenantOf(name)).bytes }

func byDomain(quotas map[string]int64) map[string]int64 {
	summed := map[string]int64{}
	for tenant, bytes := range quotas {
		summed[tenants.Domain(tenant)] += bytes
	}
	return summed
}

// keys is what a tenant holds. A new leader takes a while to learn of the disks.
func (m *model) keys(name string) written {
	if t := m.master.tenants[name]; t != nil && t.bytes > 0 {
		return t.written
	}
	if m.now.Sub(m.master.since) >= 10*time.Second {
		return m.master.disk[name]
	}
	return written{}
}

func (m *model) quotas() map[string]int64 { return byDomain(m.requests()) }

func (m *model) requests() map[string]int64 {
	quotas := map[string]int64{}
	for name, t := range m.master.tenants {
		quotas[name] = t.requested
	}
	return quotas
}

func (m *model) listing() store.Reading[map[string]mooncake.Quota] {
	s := m.master
	if s.down {
		return store.Reading[map[string]mooncake.Quota]{Err: mooncake.ErrNotServing}
	} else if s.ledgerOff {
		return store.Reading[map[string]mooncake.Quota]{Err: mooncake.ErrLedgerOff}
	}
	var sum int64
	for _, t := range s.tenants {
		sum = plus(sum, t.requested)
	}
	quotas := map[string]mooncake.Quota{}
	for name, t := range s.tenants {
		grant := int64(float64(t.requested) * min(1, float64(s.capacity)/float64(max(sum, 1))))
		quotas[name] = mooncake.Quota{RequestedBytes: t.requested, EffectiveBytes: grant, UsedBytes: t.bytes, OverQuota: t.bytes > grant, Registered: t.requested > 0}
	}
	return store.Reading[map[string]mooncake.Quota]{Value: quotas, At: m.now, Term: s.term}
}

// poll does the watcher's work. Until it is called, passes see what the store said before.
func (m *model) poll() {
	m.snapshot = &store.Snapshot{Quotas: m.listing()}
	if !m.master.down {
		m.snapshot.Leader = &store.Leader{Term: m.master.term, Since: m.master.since}
		m.snapshot.Segments.At = m.now
		m.snapshot.Capacity = store.Reading[mooncake.Capacity]{Value: mooncake.Capacity{TotalBytes: m.master.capacity, EvictsEarly: m.master.evictsEarly}, At: m.now}
		for name := range m.master.tenants {
			m.snapshot.Capacity.Value.Keys += m.keys(name).bytes
		}
		m.snapshot.Capacity.Value.Keys += int64(len(m.master.disk))
	}
}

func (m *model) relist(context.Context) {
	m.snapshot.Quotas.Err = m.request(opList, func() error {
		m.snapshot.Quotas = m.listing()
		return m.snapshot.Quotas.Err
	})
}

func (m *model) change(op string, effect func(*master) error) error {
	return m.request(op, func() error {
		switch s := m.master; {
		case s.down:
			return mooncake.ErrUnreachable
		case s.readOnly && op != opPurge:
			return mooncake.ErrPolicyReadOnly
		case s.ledgerOff && op != opPurge:
			return mooncake.ErrLedgerOff
		default:
			return effect(s)
		}
	})
}

func (m *model) SetQuota(_ context.Context, _, name string, bytes int64) error {
	return m.change(opPut, func(s *master) error {
		if s.tenants[name] == nil {
			s.tenants[name] = &tenant{}
		}
		s.tenants[name].requested = bytes
		return nil
	})
}

func (m *model) DeleteTenant(_ context.Context, _, name string) error {
	return m.change(opDelete, func(s *master) error {
		switch {
		case s.tenants[name] == nil, s.tenants[name].requested == 0:
			return mooncake.ErrTenantUnknown
		case m.keys(name).bytes > 0:
			return mooncake.ErrTenantNotEmpty
		}
		delete(s.tenants, name)
		return nil
	})
}

func (m *model) RemoveUnread(_ context.Context, _, name string) (int64, error) {
	return m.keys(name).bytes, m.change(opPurge, func(s *master) error {
		if m.backend.Managed() == nil || m.backend.HasDiskTier() || s.ledgerOff {
			m.t.Errorf("flushed %q where that empties other tenants too", name)
		}
		if t := s.tenants[name]; t != nil && !s.stuck {
			t.written = written{}
		}
		return nil
	})
}

// Purge fails the test for any purge that would cost a live Binding its keys. Each byte counts as a key.
func (m *model) Purge(_ context.Context, _, name string) (removed int64, _ error) {
	if !m.master.stuck {
		removed = m.keys(name).bytes
	}
	return removed, m.change(opPurge, func(s *master) error {
		if s.lacksRemoveAll {
			return mooncake.ErrUnsupported
		}
		if m.backend.Managed() == nil || m.backend.HasDiskTier() || s.ledgerOff && m.backend.MultiTenancyEnabled() {
			m.t.Errorf("purged %q where that empties other tenants too: %v", name, slices.Collect(maps.Keys(s.tenants)))
		}
		for _, b := range slices.Concat(m.bindings, m.backup) {
			release := m.saved.releaseOf(name)
			renewed := release != nil && (release.Cause == v1alpha1.ReleaseFlushed || release.Cause == v1alpha1.ReleaseUnshared)
			if b.UID == m.keys(name).author && !renewed && (!deleting(b) || len(m.users[b.UID]) > 0) {
				m.t.Errorf("purged %q, the tenant of the live Binding %s", name, b.Name)
			}
		}
		if t := s.tenants[name]; t != nil && !s.stuck {
			t.written = written{}
		}
		return nil
	})
}
