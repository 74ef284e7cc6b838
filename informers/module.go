package informers

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"

	"go.uber.org/fx"
)

// Module provides the caches, which run on every replica.
var Module = fx.Module("informers",
	fx.Provide(New),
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

// SurvivePanic is deferred where a panic is to cost one event or one poll, and not the process. It logs the panic.
func SurvivePanic() {
	if cause := recover(); cause != nil {
		slog.Error("Recovered from a panic", "cause", cause, "stack", string(debug.Stack()))
	}
}
