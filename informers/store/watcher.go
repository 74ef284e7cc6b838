// Package store watches what each backend's Mooncake masters say, as an
// informer watches the API server.
package store

import (
	"sync"
)

// Watcher keeps the last Snapshot of every backend's store.
type Watcher struct {
	mu        sync.RWMutex
	pollers   map[string]*poller
	listeners []func(backend string)
}

type poller struct {
	poked chan struct{}
	mu    sync.Mutex
	last  *Snapshot
}

// Snapshot returns the backend's last snapshot, and false before its first poll has ended.
func (w *Watcher) Snapshot(backend string) (Snapshot, bool) {
	p := w.poller(backend)
	if p == nil {
		return Snapshot{}, false
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.last == nil {
		return Snapshot{}, false
	}
	return *p.last, true
}

// Watch calls changed whenever a snapshot differs from the one before in more
// than its times. The function must not block.
func (w *Watcher) Watch(changed func(backend string)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.listeners = append(w.listeners, changed)
}

// Poke asks for a poll at once. It does not wait, and no event follows if the answers are the same.
func (w *Watcher) Poke(backend string) {
	if p := w.poller(backend); p != nil {
		select {
		case p.poked <- struct{}{}:
		default:
		}
	}
}

func (w *Watcher) poller(backend string) *poller {
	w.mu.RLock()
	defer w.mu.RUnlock()
	return w.pollers[backend]
}
