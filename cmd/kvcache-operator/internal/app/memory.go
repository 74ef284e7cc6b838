package app

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"go.uber.org/fx"
)

const (
	// Most of the heap is caches, which stay, and by default Go lets garbage grow as large again.
	// Above freeMemory it gets garbagePercent of the live heap.
	freeMemory     = 56 << 20
	garbagePercent = 30
	// gcPercent spares a small heap frequent collections. The limit governs a large one.
	gcPercent    = 300
	pacingPeriod = 250 * time.Millisecond
)

var memoryModule = fx.Module("memory", fx.Invoke(func(lifecycle fx.Lifecycle) {
	if os.Getenv("GOGC") != "" {
		return
	}
	ctx, stop := context.WithCancel(context.Background())
	lifecycle.Append(fx.StartStopHook(func() { go paceCollector(ctx) }, stop))
}))

// memoryLimit is in whole MiB, because each change stops the world.
func memoryLimit(live, overhead int64) int64 {
	return max(freeMemory, overhead+live*(100+garbagePercent)/100) >> 20 << 20
}

// paceCollector moves Go's soft memory limit with the live heap, and never above GOMEMLIMIT.
func paceCollector(ctx context.Context) {
	ceiling := debug.SetMemoryLimit(-1)
	defer debug.SetMemoryLimit(ceiling)
	defer debug.SetGCPercent(debug.SetGCPercent(gcPercent))
	for tick, current := time.Tick(pacingPeriod), ceiling; ; {
		if limit := min(ceiling, memoryLimit(readMemory())); limit != current {
			current = limit
			debug.SetMemoryLimit(limit)
		}
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
	}
}

// readMemory returns the live heap, and what the runtime holds for other things than heap objects.
func readMemory() (live, overhead int64) {
	samples := []metrics.Sample{
		{Name: "/gc/heap/live:bytes"},
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
	}
	metrics.Read(samples)
	bytes := func(i int) int64 { return int64(samples[i].Value.Uint64()) }
	return bytes(0), bytes(1) - bytes(2) - bytes(3) - bytes(4)
}
