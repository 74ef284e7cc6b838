package stubstore

import (
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/kvcache-operator/kvcache-operator/render/tenants"
)

// ErrQuotaExceeded is a put by an unregistered tenant, or of a value larger than the grant.
var ErrQuotaExceeded = errors.New("TENANT_QUOTA_EXCEEDED")

type tenant struct {
	requested, used, evicted int64
}

func (s *Store) loadPolicy() (map[string]*tenant, error) {
	loaded := map[string]*tenant{}
	if !s.options.MultiTenancy || s.options.Policy == nil {
		return loaded, nil
	}
	text, err := s.options.Policy()
	if err != nil {
		return nil, err
	}
	var policy struct {
		Version int `json:"version"`
		Tenants []struct {
			Name  string `json:"name"`
			Quota int64  `json:"quota"`
		} `json:"tenants"`
	}
	if err := yaml.UnmarshalStrict([]byte(text), &policy); err != nil {
		return nil, err
	}
	if policy.Version != 1 || policy.Tenants == nil {
		return nil, errors.New("want version 1 and a list of tenants")
	}
	for _, entry := range policy.Tenants {
		if !validTenant(entry.Name) || entry.Quota < 1 || loaded[entry.Name] != nil {
			return nil, fmt.Errorf("tenant %q is invalid or listed twice", entry.Name)
		}
		loaded[entry.Name] = &tenant{requested: entry.Quota}
	}
	return loaded, nil
}

func validTenant(id string) bool { return id != "" && !strings.HasPrefix(id, "_") }

// granter returns the function from a request to its grant: all of it if the
// requests fit, and otherwise its share of the mounted memory.
func (s *Store) granter() func(requested int64) int64 {
	capacity, sum, term := big.NewInt(s.capacity()), new(big.Int), new(big.Int)
	for _, t := range s.tenants {
		sum.Add(sum, term.SetInt64(t.requested))
	}
	return func(requested int64) int64 {
		if sum.Cmp(capacity) <= 0 {
			return requested
		}
		return term.Div(term.Mul(term.SetInt64(requested), capacity), sum).Int64()
	}
}

// Quotas returns the registered tenants' requests, summed by domain.
func (s *Store) Quotas() map[string]int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	quotas := make(map[string]int64, len(s.tenants))
	for id, t := range s.tenants {
		quotas[tenants.Domain(id)] += t.requested
	}
	return quotas
}

// SetQuota registers or changes a tenant as a person would by hand. It is not counted as a request.
func (s *Store) SetQuota(id string, bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.setQuota(s.resolve(id), bytes)
}

// resolve lets a test name a tenant by its domain. Of several it takes the one with the largest request.
func (s *Store) resolve(name string) string {
	found := name
	for id, t := range s.tenants {
		if best := s.tenants[found]; tenants.Domain(id) == name && (best == nil || t.requested > best.requested) {
			found = id
		}
	}
	return found
}

func (s *Store) setQuota(id string, bytes int64) {
	if s.tenants[id] == nil {
		s.tenants[id] = &tenant{}
	}
	s.tenants[id].requested = bytes
}

// OnQuota calls observer as each PUT takes effect. It must not call the store.
func (s *Store) OnQuota(observer func(tenant string, bytes int64)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.observer = observer
}

// Write stands for a client's put. At its grant, a tenant evicts its own keys.
func (s *Store) Write(id string, bytes int64) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writes.Started++
	t, grant := s.tenants[s.resolve(id)], s.granter()
	if t == nil || bytes > grant(t.requested) {
		s.writes.Refused++
		return ErrQuotaExceeded
	}
	s.writes.Completed++
	evicted := max(0, t.used+bytes-grant(t.requested))
	t.used += bytes - evicted
	t.evicted += evicted
	return nil
}

// Used returns the bytes that a tenant holds.
func (s *Store) Used(id string) int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	if t := s.tenants[s.resolve(id)]; t != nil {
		return t.used
	}
	return 0
}

// Purged returns the domain of each remove_all so far.
func (s *Store) Purged() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.purged)
}
