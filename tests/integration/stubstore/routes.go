package stubstore

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/kvcache-operator/kvcache-operator/render/tenants"
)

type answer struct {
	status int
	body   string
}

func ok(format string, args ...any) answer {
	return answer{http.StatusOK, fmt.Sprintf(format, args...)}
}

func refuse(status, code int, message string) answer {
	return answer{status, fmt.Sprintf(`{"success":false,"error_code":%d,"error_message":%q}`, code, message)}
}

func (s *Store) serve(w http.ResponseWriter, r *http.Request) {
	route := r.Method + " " + r.URL.Path
	body, _ := io.ReadAll(r.Body)
	if fault, faulty := s.admit(route); faulty {
		s.fail(w, r, fault)
		return
	}
	reply := s.answer(route, r.URL.Query().Get("tenant_id"), body)
	w.Header().Set("Content-Type", "text/plain")
	w.WriteHeader(reply.status)
	_, _ = io.WriteString(w, reply.body)
}

func (s *Store) has(route string) bool {
	switch route {
	case Health, Readiness, Metrics:
		return true
	case Segments, ListQuotas, PutQuota, DeleteQuota:
		return s.options.Version != V0311
	case RemoveAll:
		return s.options.Version != V0311 && s.options.Version != V0312
	default:
		return false
	}
}

func (s *Store) answer(route, id string, body []byte) answer {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case !s.has(route):
		return answer{http.StatusNotFound, "404 Not Found"}
	case route == Health:
		return s.health()
	case route == Metrics:
		return s.metrics()
	case !s.serving:
		return refuse(http.StatusServiceUnavailable, -1011, "service plane is not active")
	case route == Readiness:
		return s.segmentNames()
	case route == Segments:
		return s.segmentsDetail()
	case route == RemoveAll:
		return s.removeAll(id)
	case !s.options.MultiTenancy:
		return refuse(http.StatusConflict, -1011, "UNAVAILABLE_IN_CURRENT_MODE")
	case route == ListQuotas:
		return s.listQuotas()
	case !validTenant(id):
		return refuse(http.StatusBadRequest, -600, "Missing or invalid tenant_id")
	case route == PutQuota:
		return s.putQuota(id, body)
	default:
		return s.deleteQuota(id)
	}
}

func (s *Store) health() answer {
	role, state, address, view := "standby", "standby", "null", "null"
	if s.serving {
		role, state = "leader", "serving"
	}
	if s.leaderAddress != "" {
		address, view = fmt.Sprintf("%q", s.leaderAddress), fmt.Sprint(s.view)
	}
	return ok(`{"status":"ok","role":%q,"ha_state":%q,"service_ready":%t,"leader_address":%s,"view_version":%s}`,
		role, state, s.serving, address, view)
}

func (s *Store) segmentNames() answer {
	var names strings.Builder
	for _, segment := range s.segments {
		names.WriteString(segment.Name + "\n")
	}
	return ok("%s", names.String())
}

func (s *Store) segmentsDetail() answer {
	entries := make([]string, len(s.segments))
	for i, g := range s.segments {
		entries[i] = fmt.Sprintf(`{"segment_name":%q,"segment_id":%q,"size_bytes":%d,"te_endpoint":%[1]q,"protocol":%[4]q,"status":%q,"allocator_used_bytes":0}`,
			g.Name, cmp.Or(g.ID, g.Name), g.SizeBytes, cmp.Or(g.Protocol, "tcp"), cmp.Or(g.Status, "OK"))
	}
	return ok(`{"total_segments":%d,"segments":[%s]}`, len(entries), strings.Join(entries, ","))
}

func (s *Store) metrics() answer {
	var perTenant strings.Builder
	var capacity, used int64
	if s.serving {
		capacity = s.capacity()
	}
	for id, t := range s.tenants {
		used += t.used
		fmt.Fprintf(&perTenant, "mooncake_tenant_quota_requested_bytes{tenant_id=%q} %d\n", id, t.requested)
		if t.evicted > 0 {
			fmt.Fprintf(&perTenant, "mooncake_tenant_evict_bytes_total{tenant_id=%q} %d\n", id, t.evicted)
		}
	}
	s.pings++
	return ok(`master_allocated_bytes %d
master_total_capacity_bytes %d
master_put_start_requests_total %d
master_put_start_failures_total %d
master_put_end_requests_total %d
master_put_revoke_requests_total %d
master_ping_requests_total %d
%s`, used, capacity, s.writes.Started, s.writes.Refused, s.writes.Completed, s.writes.Revoked, s.pings, perTenant.String())
}

func (s *Store) entry(id string, grant int64) string {
	t, usage := s.tenants[id], `"charged_bytes"`
	if s.options.Version != Current {
		usage = `"reserved_bytes":0,"used_bytes"`
	}
	return fmt.Sprintf(`{"tenant_id":%q,"requested_quota_bytes":%d,"effective_quota_bytes":%d,%s:%d,"over_quota":%t,"has_explicit_policy":true}`,
		id, t.requested, grant, usage, t.used, t.used > grant)
}

func (s *Store) listQuotas() answer {
	entries, grant := make([]string, 0, len(s.tenants)), s.granter()
	for id, t := range s.tenants {
		entries = append(entries, s.entry(id, grant(t.requested)))
	}
	return ok(`{"success":true,"data":[%s]}`, strings.Join(entries, ","))
}

func (s *Store) putQuota(id string, body []byte) answer {
	var put struct {
		Bytes int64 `json:"requested_quota_bytes"`
	}
	if err := json.Unmarshal(body, &put); err != nil || put.Bytes < 1 {
		return refuse(http.StatusBadRequest, -600, "Tenant quota must be in [1, 2^63 - 1] bytes")
	}
	s.setQuota(id, put.Bytes)
	if s.observer != nil {
		s.observer(tenants.Domain(id), put.Bytes)
	}
	return ok(`{"success":true,"data":%s}`, s.entry(id, s.granter()(put.Bytes)))
}

func (s *Store) deleteQuota(id string) answer {
	switch t := s.tenants[id]; {
	case t == nil:
		return refuse(http.StatusNotFound, -704, "OBJECT_NOT_FOUND")
	case t.used > 0:
		return refuse(http.StatusConflict, -1702, "TENANT_NOT_EMPTY")
	default:
		delete(s.tenants, id)
		return ok(`{"success":true,"data":null}`)
	}
}

// removeAll empties every tenant for an empty id, as the real route does.
func (s *Store) removeAll(id string) answer {
	s.purged = append(s.purged, tenants.Domain(id))
	removed := 0
	for name, t := range s.tenants {
		if (id == "" || id == name) && t.used > 0 {
			t.used = 0
			removed++
		}
	}
	return ok(`{"success":true,"removed_count":%d}`, removed)
}
