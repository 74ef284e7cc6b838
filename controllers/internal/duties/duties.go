// Package duties collects the work that waits for the operator's Lease.
package duties

import (
	"context"
	"sync"
)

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
