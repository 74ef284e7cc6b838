// Package store watches what each backend's Mooncake masters say, as an
// informer watches the API server.
package store

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// startStagger spreads the first polls of a new process, which together would be its peak in memory.
const startStagger = 10 * time.Millisecond

// Watcher keeps the last Snapshot of every backend's store. It polls only
// while this replica holds the operator's Lease.
type Watcher struct {
	client *mooncake.Client
	pace   pace
	locate func(backend string) (target, bool)

	fastPollers atomic.Int64

	mu        sync.RWMutex
	pollers   map[string]*poller
	listeners []func(backend string)
	// start runs a poller. It is nil unless the watcher runs.
	start func(p *poller, delay time.Duration)
}

func newWatcher(client *mooncake.Client, pace pace, locate func(backend string) (target, bool)) *Watcher {
	return &Watcher{client: client, pace: pace, locate: locate, pollers: map[string]*poller{}}
}

// Snapshot returns the backend's last snapshot, and false before its first poll has ended.
func (w *Watcher) Snapshot(backend string) (Snapshot, bool) {
	if p := w.poller(backend); p != nil {
		return p.snapshot()
	}
	return Snapshot{}, false
}

// SnapshotOf is Snapshot for this very backend. It gives none of an earlier backend of the same name.
func (w *Watcher) SnapshotOf(backend *v1alpha1.KVCacheBackend) (Snapshot, bool) {
	if snapshot, polled := w.Snapshot(backend.Name); polled && snapshot.BackendUID == backend.UID {
		return snapshot, true
	}
	return Snapshot{}, false
}

// Watch calls changed whenever a snapshot differs from the one before in more
// than its times. The function must not block.
func (w *Watcher) Watch(changed func(backend string)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.listeners = append(w.listeners, changed)
}

// Poke asks for a poll of every route at once. It does not wait, and no event follows if the answers are the same.
func (w *Watcher) Poke(backend string) {
	if p := w.poller(backend); p != nil {
		p.readAllRoutes.Store(true)
		p.wake()
	}
}

// RefreshQuotas lists the leader's ledger now, for a caller that has just changed it or is about to,
// and returns the snapshot with that listing. No poll that began earlier can replace it.
func (w *Watcher) RefreshQuotas(ctx context.Context, backend string) (Snapshot, bool) {
	if p := w.poller(backend); p != nil {
		return p.refreshQuotas(ctx)
	}
	return Snapshot{}, false
}

func (w *Watcher) poller(backend string) *poller {
	w.mu.RLock()
	defer w.mu.RUnlock()
	return w.pollers[backend]
}

// run polls every tracked backend until the context ends.
func (w *Watcher) run(ctx context.Context) {
	var running sync.WaitGroup
	w.mu.Lock()
	w.start = func(p *poller, delay time.Duration) {
		pollerCtx, stop := context.WithCancel(ctx)
		p.stop = stop
		running.Go(func() {
			sleep(pollerCtx, delay, nil)
			p.run(pollerCtx)
		})
	}
	var delay time.Duration
	for _, p := range w.pollers {
		w.start(p, delay)
		delay += startStagger
	}
	w.mu.Unlock()

	<-ctx.Done()
	w.mu.Lock()
	w.start = nil
	w.mu.Unlock()
	running.Wait()
	w.client.CloseIdleConnections()
}

// track starts watching a backend afresh.
func (w *Watcher) track(backend string) {
	w.forget(backend)
	p := &poller{
		name: backend, client: w.client, pace: w.pace, fastPollers: &w.fastPollers, woken: make(chan struct{}, 1),
		locate:  func() (target, bool) { return w.locate(backend) },
		changed: func() { w.notify(backend) },
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.pollers[backend] = p
	if w.start != nil {
		w.start(p, 0)
	}
}

func (w *Watcher) forget(backend string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if p := w.pollers[backend]; p != nil && p.stop != nil {
		p.stop()
	}
	delete(w.pollers, backend)
}

func (w *Watcher) pollFast(backend string) {
	if p := w.poller(backend); p != nil {
		p.pollFast()
	}
}

func (w *Watcher) notify(backend string) {
	w.mu.RLock()
	listeners := w.listeners
	w.mu.RUnlock()
	for _, changed := range listeners {
		changed(backend)
	}
}
