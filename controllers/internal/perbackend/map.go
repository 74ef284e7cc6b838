// Package perbackend holds what handlers remember of each backend between passes. Losing it is safe.
package perbackend

import "sync"

// Map holds one value for each backend's name. Its zero value is empty, and it is safe for concurrent use.
type Map[T any] struct {
	mu     sync.Mutex
	values map[string]T
}

// Get returns the zero value for a name that has none.
func (m *Map[T]) Get(name string) T {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.values[name]
}

// Update stores what change makes of the present value, and returns the value from before.
func (m *Map[T]) Update(name string, change func(T) T) T {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.values == nil {
		m.values = map[string]T{}
	}
	old := m.values[name]
	m.values[name] = change(old)
	return old
}

// Set stores a value, and returns the one from before.
func (m *Map[T]) Set(name string, value T) T {
	return m.Update(name, func(T) T { return value })
}

// Delete removes a value, and returns it.
func (m *Map[T]) Delete(name string) T {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer delete(m.values, name)
	return m.values[name]
}
