package informers

import (
	"context"
	"fmt"
	"sync"

	"go.uber.org/fx"
)

// Module provides the caches, which run on every replica, and Duties.
var Module = fx.Module("informers",
	fx.Provide(New, func() *Duties { return &Duties{} }),
	fx.Invoke(func(lifecycle fx.Lifecycle, caches *Caches) { Background(lifecycle, caches.Run) }),
)

// Background runs a function from the application's start, and at its stop cancels the function's
// context and waits for it.
func Background(lifecycle fx.Lifecycle, run func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	lifecycle.Append(fx.StartStopHook(
		func() {
			go func() {
				defer close(done)
				run(ctx)
			}()
		},
		func(stop context.Context) error {
			cancel()
			select {
			case <-done:
				return nil
			case <-stop.Done():
				return fmt.Errorf("waiting for background work to end: %w", stop.Err())
			}
		},
	))
}

// Duties is the work that only the replica with the operator's Lease may do.
type Duties struct{ all []func(context.Context) }

// Add registers work while the application is being wired. It starts once the caches are full and
// the Lease is won, and must return when its context ends.
func (d *Duties) Add(run func(context.Context)) { d.all = append(d.all, run) }

// Run does all the work until the context ends.
func (d *Duties) Run(ctx context.Context) {
	var running sync.WaitGroup
	for _, run := range d.all {
		running.Go(func() { run(ctx) })
	}
	running.Wait()
}
