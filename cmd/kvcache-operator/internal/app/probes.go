package app

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/pprof"
	"regexp"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.uber.org/fx"

	"github.com/kvcache-operator/kvcache-operator/controllers"
	"github.com/kvcache-operator/kvcache-operator/informers"
	"github.com/kvcache-operator/kvcache-operator/webhook"
)

var probesModule = fx.Module("probes",
	fx.Provide(fx.Annotate(newRegistry, fx.As(new(prometheus.Registerer)), fx.As(new(prometheus.Gatherer))), newProbes),
	fx.Invoke(serveProbes),
)

func newRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	collectorCPU := collectors.GoRuntimeMetricsRule{Matcher: regexp.MustCompile(`^/cpu/classes/gc/total:`)}
	registry.MustRegister(collectors.NewGoCollector(collectors.WithGoCollectorRuntimeMetrics(collectorCPU)), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

func newProbes(options *Options, metrics prometheus.Gatherer, caches *informers.Caches, admission *webhook.Server, queues *controllers.Queues) *http.ServeMux {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(metrics, promhttp.HandlerOpts{}))
	mux.Handle("GET /healthz", probe(func() error { return queues.Healthy(time.Now()) }))
	mux.Handle("GET /readyz", probe(func() error {
		if !caches.Synced() {
			return errors.New("the caches are still filling")
		}
		return admission.Ready()
	}))
	if options.Pprof {
		mux.HandleFunc("GET /debug/pprof/", pprof.Index)
		mux.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	}
	return mux
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	}
}

func serveProbes(lifecycle fx.Lifecycle, shutdown fx.Shutdowner, options *Options, mux *http.ServeMux, log *slog.Logger) {
	server := &http.Server{Handler: mux, ReadHeaderTimeout: 5 * time.Second, IdleTimeout: 2 * time.Minute}
	lifecycle.Append(fx.StartStopHook(func(ctx context.Context) error {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", options.HTTPAddress)
		if err != nil {
			return fmt.Errorf("--http-address: %w", err)
		}
		go func() {
			if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
				log.Error("the probe server failed", "error", err)
				_ = shutdown.Shutdown(fx.ExitCode(1))
			}
		}()
		return nil
	}, server.Close))
}
