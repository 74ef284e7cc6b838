package app

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"go.uber.org/fx"
)

// Most of the heap is caches, which stay. Go's default would let garbage grow as large again.
const (
	leastGarbage   = 8 << 20
	leastGCPercent = 25
	mostGCPercent  = 200
	pacingPeriod   = 250 * time.Millisecond
)

var memoryModule = fx.Module("memory", fx.Invoke(func(lifecycle fx.Lifecycle) {
	if os.Getenv("GOGC") != "" {
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	lifecycle.Append(fx.StartStopHook(func() { go paceCollector(ctx) }, stop))
}))

// gcPercent collects after a quarter of the live heap in garbage, or after leastGarbage if that is more.
func gcPercent(liveBytes uint64) int {
	return int(min(max(100*leastGarbage/max(liveBytes, 1), leastGCPercent), mostGCPercent))
}

func paceCollector(ctx context.Context) {
	live, current := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, 0
	for tick := time.Tick(pacingPeriod); ; {
		metrics.Read(live)
		// Setting it stops the world, so it is set only when it changes.
		if percent := gcPercent(live[0].Value.Uint64()); percent != current {
			current = percent
			debug.SetGCPercent(percent)
		}
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
	}
}
