package webhook

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/fx"
	"golang.org/x/sync/semaphore"

	"github.com/kvcache-operator/kvcache-operator/webhook/certs"
)

const (
	// readTimeout covers the TLS handshake, and then each request's headers and body.
	readTimeout  = 5 * time.Second
	writeTimeout = readTimeout + decisionTimeout + time.Second
	// idleTimeout outlasts the API server's 90 s, so that it never reuses a connection that is closing.
	idleTimeout    = 2 * time.Minute
	maxHeaderBytes = 64 << 10
)

// Server is the admission server. Its zero value is one that is turned off.
type Server struct {
	certs *certs.Manager
	http  *http.Server
}

// Ready returns nil once the API server can call this replica, or if the webhook is turned off.
func (s *Server) Ready() error {
	if s.certs == nil {
		return nil
	}
	return s.certs.Ready()
}

func newHandler(a *admitter, registry prometheus.Registerer, log *slog.Logger) (http.Handler, error) {
	metrics, err := newMetrics(registry)
	if err != nil {
		return nil, err
	}
	mux, memory := http.NewServeMux(), semaphore.NewWeighted(bytesAtOnce)
	for name, decide := range map[string]decider{
		"default": a.setDefaults, "validate": a.validate, "inject": a.inject, "workloads": a.checkWorkload,
	} {
		metrics.declare(name)
		mux.Handle("POST /"+name, endpoint{name: name, decide: decide, metrics: metrics, log: log, memory: memory})
	}
	return mux, nil
}

func newHTTPServer(address string, handler http.Handler,
	certificate func(*tls.ClientHelloInfo) (*tls.Certificate, error), log *slog.Logger,
) *http.Server {
	// HTTP/2 costs more for each of these small requests, and lets one client start any number at once.
	var protocols http.Protocols
	protocols.SetHTTP1(true)
	return &http.Server{
		Addr:           address,
		Protocols:      &protocols,
		Handler:        handler,
		TLSConfig:      &tls.Config{MinVersion: tls.VersionTLS12, GetCertificate: certificate},
		ReadTimeout:    readTimeout,
		WriteTimeout:   writeTimeout,
		IdleTimeout:    idleTimeout,
		MaxHeaderBytes: maxHeaderBytes,
		// Mostly handshakes that a port scan or a TCP probe gave up on.
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelDebug),
	}
}

// attach listens at the application's start, and at its stop lets the requests under way finish.
func (s *Server) attach(lifecycle fx.Lifecycle, failed func(error)) {
	var serving sync.WaitGroup
	lifecycle.Append(fx.Hook{
		OnStart: func(ctx context.Context) error {
			listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.http.Addr)
			if err != nil {
				return fmt.Errorf("listen for admission requests: %w", err)
			}
			serving.Go(func() {
				if err := s.http.ServeTLS(listener, "", ""); !errors.Is(err, http.ErrServerClosed) {
					failed(err)
				}
			})
			return nil
		},
		OnStop: func(ctx context.Context) error {
			defer serving.Wait()
			if err := s.http.Shutdown(ctx); err != nil {
				return errors.Join(err, s.http.Close())
			}
			return nil
		},
	})
}
