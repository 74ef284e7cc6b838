package leader

import (
	"maps"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"

	"github.com/kvcache-operator/kvcache-operator/render"
)

// memory holds the little that the handler cannot read from its caches. Losing it is safe.
type memory struct {
	mu sync.Mutex
	// backends is keyed by the name of each one's Lease, which has no labels if a master made it.
	backends map[string]string
	// leaders has, for each backend, when each of its Pods last began to lead.
	leaders map[string]map[string]time.Time
	// deleted has the last state of each backend's Lease, from its deletion until the next pass.
	deleted map[string]*coordinationv1.Lease
	// losses has each backend's latest ends of a tenure.
	losses map[string][]*loss
}

func newMemory() *memory {
	return &memory{
		backends: map[string]string{}, leaders: map[string]map[string]time.Time{},
		deleted: map[string]*coordinationv1.Lease{}, losses: map[string][]*loss{},
	}
}

func (m *memory) know(backend string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.backends[render.LeaderName(backend)] = backend
}

func (m *memory) forget(backend string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.backends, render.LeaderName(backend))
	delete(m.leaders, backend)
	delete(m.losses, backend)
	delete(m.deleted, backend)
}

func (m *memory) backendOf(lease string) (string, bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	backend, known := m.backends[lease]
	return backend, known
}

// sawLease keeps a Lease that has been deleted, until a later one shows.
func (m *memory) sawLease(lease *coordinationv1.Lease, deleted bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if backend, known := m.backends[lease.Name]; known && deleted {
		m.deleted[backend] = lease
	} else {
		delete(m.deleted, backend)
	}
}

func (m *memory) takeDeletedLease(backend string) *coordinationv1.Lease {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer delete(m.deleted, backend)
	return m.deleted[backend]
}

// pastLeaders notes the leader that the status names, and returns all that still have a Pod.
func (m *memory) pastLeaders(v view) map[string]time.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	leaders := map[string]time.Time{}
	maps.Copy(leaders, m.leaders[v.backend.Name])
	if recorded := v.recorded(); recorded.Since != nil {
		leaders[recorded.Pod] = recorded.Since.Time
	}
	maps.DeleteFunc(leaders, func(name string, _ time.Time) bool { return !slices.ContainsFunc(v.pods, named(name)) })
	m.leaders[v.backend.Name] = leaders
	return leaders
}
