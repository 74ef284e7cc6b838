// Package stubstore is a stand-in for the admin port of a Mooncake master. It
// stores no values: a test says what is mounted and written, and the stub
// answers as the recordings of a real master do.
package stubstore

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// Version selects the routes and spellings of a Mooncake release.
type Version int

const (
	// Current is 0.3.13, which reports usage as charged_bytes.
	Current Version = iota
	// V0312Post1 reports usage as used_bytes.
	V0312Post1
	// V0312 also lacks remove_all.
	V0312
	// V0311 also lacks the segment listing and the quota routes.
	V0311
)

// Options are a master's command line.
type Options struct {
	Version Version
	// MultiTenancy turns the quota routes on.
	MultiTenancy bool
	// Policy reads the quota policy file, at each promotion. Nil gives an empty ledger.
	Policy func() (string, error)
}

// Segment is a member's mounted memory.
type Segment struct {
	// ID defaults to Name, which is host:port. Protocol defaults to tcp and Status to OK.
	ID, Name, Protocol, Status string
	SizeBytes                  int64
}

// Store is one master process. It starts as a standby that knows of no leader.
type Store struct {
	options Options
	server  *http.Server
	address string
	closed  chan struct{}
	close   sync.Once

	mu            sync.Mutex
	serving       bool
	leaderAddress string
	view          int
	segments      []Segment
	tenants       map[string]*tenant
	purged        []string
	writes        Writes
	pings         int64
	requests      map[string]int
	faults        map[string]*Fault
	observer      func(tenant string, bytes int64)
}

// Start listens on address, which must be on loopback. Port 0 picks a free one.
func Start(address string, options Options) (*Store, error) {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	if !net.ParseIP(host).IsLoopback() {
		return nil, errors.New("a stub store listens on loopback only, not on " + address)
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return nil, err
	}
	s := &Store{
		options: options, address: listener.Addr().String(), closed: make(chan struct{}),
		tenants: map[string]*tenant{}, requests: map[string]int{}, faults: map[string]*Fault{},
	}
	s.server = &http.Server{Handler: http.HandlerFunc(s.serve), ReadHeaderTimeout: time.Minute}
	go func() { _ = s.server.Serve(listener) }()
	return s, nil
}

// Address is the host:port that the store listens on.
func (s *Store) Address() string { return s.address }

// Close ends the process: the port refuses connections. It may be called twice.
func (s *Store) Close() {
	s.close.Do(func() {
		close(s.closed)
		_ = s.server.Close()
	})
}

// Promote makes the master serve, with no keys and exactly the quotas of its
// policy file. identity is its IP:50051, or empty without an election. Mounted
// segments are kept. An error is a policy that would have crashed a real master.
func (s *Store) Promote(identity string) error {
	tenants, err := s.loadPolicy()
	if err != nil {
		return fmt.Errorf("failed to load tenant quota policy: %w", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.serving, s.leaderAddress, s.tenants = true, identity, tenants
	s.view++
	return nil
}

// Standby makes the master a standby that names leaderAddress, which may be empty, as the Lease holder.
func (s *Store) Standby(leaderAddress string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.serving, s.leaderAddress, s.tenants = false, leaderAddress, map[string]*tenant{}
}

// Serving reports whether the master was promoted and has not stood down since.
func (s *Store) Serving() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.serving
}

// SetSegments replaces all that is mounted.
func (s *Store) SetSegments(segments ...Segment) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.segments = slices.Clone(segments)
}

// Writes are the master's put counters.
type Writes struct{ Started, Refused, Completed, Revoked int64 }

// SetWrites sets the put counters, which Write also raises.
func (s *Store) SetWrites(writes Writes) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writes = writes
}

func (s *Store) capacity() (total int64) {
	for _, segment := range s.segments {
		total += segment.SizeBytes
	}
	return total
}
