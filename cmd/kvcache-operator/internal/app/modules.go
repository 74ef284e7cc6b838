// Package app composes the operator from its modules and runs it.
package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"time"

	"go.uber.org/dig"
	"go.uber.org/fx"
	"go.uber.org/fx/fxevent"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"

	"github.com/kvcache-operator/kvcache-operator/cmd/internal/version"
	"github.com/kvcache-operator/kvcache-operator/controllers"
	"github.com/kvcache-operator/kvcache-operator/informers"
	"github.com/kvcache-operator/kvcache-operator/webhook"
)

const stopTimeout = 25 * time.Second

// modules stop in reverse order, so the handlers end and the Lease is free before the webhook drains.
func modules(options *Options, log *slog.Logger) fx.Option {
	admission := options.Webhook
	admission.Namespace = options.Render.OperatorNamespace
	return fx.Options(
		fx.Supply(options, options.Render, options.Handlers, admission, log),
		fx.Provide(func() clock.Clock { return clock.RealClock{} }),
		fx.WithLogger(func() fxevent.Logger {
			events := &fxevent.SlogLogger{Logger: log}
			events.UseLogLevel(slog.LevelDebug)
			events.UseErrorLevel(slog.LevelDebug)
			return events
		}),
		clientsModule,
		informers.Module,
		controllers.Module,
		webhook.Module,
		probesModule,
		electionModule,
	)
}

// Run runs the operator until it is signalled or loses its Lease.
func Run(options *Options) error {
	if err := options.validate(); err != nil {
		return err
	}
	log := newLogger(options)
	app := fx.New(modules(options, log))
	stopped := app.Wait()
	if err := app.Start(context.Background()); err != nil {
		return fmt.Errorf("starting: %w", dig.RootCause(err))
	}
	log.Info("started", "version", version.Version, "storeNamespace", options.Render.StoreNamespace)

	signal := <-stopped
	log.Info("stopping")
	ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
	defer cancel()
	if err := app.Stop(ctx); err != nil {
		return fmt.Errorf("stopping: %w", err)
	}
	if signal.ExitCode != 0 {
		return errors.New("stopped after the fault logged above")
	}
	return nil
}

func newLogger(options *Options) *slog.Logger {
	settings := &slog.HandlerOptions{Level: options.LogLevel}
	log := slog.New(slog.NewJSONHandler(os.Stderr, settings))
	if options.LogFormat == "text" {
		log = slog.New(slog.NewTextHandler(os.Stderr, settings))
	}
	slog.SetDefault(log)
	klog.SetSlogLogger(log)
	return log
}
