// Package standby answers on the master's admin port while no master runs, in the words of a
// Mooncake standby, so that probes and the operator need not know who elects.
package standby

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync/atomic"
	"time"
)

const (
	jsonType   = "application/json; charset=utf-8"
	notServing = `{"success":false,"error_code":-1011,"error_message":"service plane is not active"}`
)

type health struct {
	Status        string  `json:"status"`
	Role          string  `json:"role"`
	HAState       string  `json:"ha_state"`
	ServiceReady  bool    `json:"service_ready"`
	LeaderAddress *string `json:"leader_address"`
	ViewVersion   *int    `json:"view_version"`
}

type leader struct {
	address string
	version int
}

// Server can be opened and closed many times, from one goroutine.
type Server struct {
	address string
	leader  atomic.Pointer[leader]
	http    *http.Server
	stopped chan struct{}
}

// New returns a closed server for the given listening address.
func New(address string) *Server { return &Server{address: address} }

// SetLeader sets whom /health names as the leader; an empty address means nobody. It is safe to
// call from any goroutine.
func (s *Server) SetLeader(address string, version int) {
	s.leader.Store(&leader{address: address, version: version})
}

// Open starts answering, unless the server already does.
func (s *Server) Open(ctx context.Context) error {
	if s.http != nil {
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", s.address)
	if err != nil {
		return fmt.Errorf("opening the admin port as a standby: %w", err)
	}
	s.stopped = make(chan struct{})
	s.http = &http.Server{Handler: s.routes(), ReadHeaderTimeout: 5 * time.Second, IdleTimeout: time.Minute}
	go func() {
		defer close(s.stopped)
		_ = s.http.Serve(listener)
	}()
	return nil
}

// Close returns once the port is free for the master. Only requests under way are still answered.
func (s *Server) Close() {
	if s.http == nil {
		return
	}
	now, cancel := context.WithCancel(context.Background())
	cancel()
	_ = s.http.Shutdown(now)
	<-s.stopped
	s.http = nil
}

func (s *Server) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /health", s.serveHealth)
	// An empty page keeps a standby from counting as a failed scrape.
	mux.HandleFunc("GET /metrics", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4")
	})
	mux.HandleFunc("GET "+readinessPath, holdReadiness(s.stopped))
	mux.HandleFunc("/", refuse)
	return mux
}

func refuse(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Content-Type", jsonType)
	w.WriteHeader(http.StatusServiceUnavailable)
	_, _ = io.WriteString(w, notServing)
}

func (s *Server) serveHealth(w http.ResponseWriter, _ *http.Request) {
	answer := health{Status: "ok", Role: "standby", HAState: "standby"}
	if known := s.leader.Load(); known != nil && known.address != "" {
		answer.LeaderAddress, answer.ViewVersion = &known.address, &known.version
	}
	w.Header().Set("Content-Type", jsonType)
	_ = json.NewEncoder(w).Encode(answer)
}
