package stubstore

import (
	"io"
	"net/http"
)

// The routes, as Requests and Inject name them.
const (
	Health      = "GET /health"
	Readiness   = "GET /get_all_segments"
	Segments    = "GET /get_segments_detail"
	Metrics     = "GET /metrics"
	ListQuotas  = "GET /api/v1/tenant_quotas"
	PutQuota    = "PUT /api/v1/tenant_quotas"
	DeleteQuota = "DELETE /api/v1/tenant_quotas"
	RemoveAll   = "POST /api/v1/remove_all"
	// AnyRoute matches every request.
	AnyRoute = ""
)

// Fault replaces a route's answer.
type Fault struct {
	// Hang leaves the request unanswered, as a lost node would.
	Hang bool
	// Status defaults to 500.
	Status int
	Body   string
	// Times limits the fault to that many requests. Zero is until Heal.
	Times int
}

// ReadOnlyPolicy is what PutQuota and DeleteQuota answer when the policy directory cannot be written.
func ReadOnlyPolicy() Fault {
	return Fault{Body: `{"success":false,"error_code":-1503,"error_message":"PERSISTENT_FAIL"}`}
}

// Inject makes a route fail.
func (s *Store) Inject(route string, fault Fault) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.faults[route] = &fault
}

// Heal removes all faults. A request that already hangs goes on hanging.
func (s *Store) Heal() {
	s.mu.Lock()
	defer s.mu.Unlock()
	clear(s.faults)
}

// Requests counts the requests to a route, failed ones included.
func (s *Store) Requests(route string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests[route]
}

// admit counts a request and returns the fault that it meets.
func (s *Store) admit(route string) (Fault, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.requests[route]++
	s.requests[AnyRoute]++
	for _, key := range []string{route, AnyRoute} {
		if fault := s.faults[key]; fault != nil {
			if fault.Times--; fault.Times == 0 {
				delete(s.faults, key)
			}
			return *fault, true
		}
	}
	return Fault{}, false
}

func (s *Store) fail(w http.ResponseWriter, r *http.Request, fault Fault) {
	if fault.Hang {
		select {
		case <-r.Context().Done():
		case <-s.closed:
		}
		panic(http.ErrAbortHandler)
	}
	if fault.Status == 0 {
		fault.Status = http.StatusInternalServerError
	}
	w.WriteHeader(fault.Status)
	_, _ = io.WriteString(w, fault.Body)
}
