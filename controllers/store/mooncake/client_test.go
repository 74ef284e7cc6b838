package mooncake

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

type route struct {
	recording string
	call      func(context.Context, *Client, string) error
}

func discarding[T any](get func(*Client, context.Context, string) (T, error)) func(context.Context, *Client, string) error {
	return func(ctx context.Context, c *Client, address string) error {
		_, err := get(c, ctx, address)
		return err
	}
}

var routes = []route{
	{"elected_health.json", discarding((*Client).Health)},
	{"draining_segments_detail.json", discarding((*Client).Segments)},
	{"mt_quota_list.json", discarding((*Client).Quotas)},
	{"mt_metrics.txt", discarding((*Client).Metrics)},
	{"mt_quota_put.json", func(ctx context.Context, c *Client, address string) error { return c.SetQuota(ctx, address, "a", 1) }},
}

func everyRouteFails(t *testing.T, want error, handler func(w http.ResponseWriter, recorded string)) {
	t.Helper()
	for _, route := range routes {
		recorded := recording(t, route.recording)
		client, address := serve(t, func(w http.ResponseWriter, _ *http.Request) { handler(w, recorded) })
		if err := route.call(t.Context(), client, address); !errors.Is(err, want) {
			t.Errorf("%s: got %v, want %v", route.recording, err, want)
		}
	}
}

func TestATruncatedAnswerIsRefused(t *testing.T) {
	everyRouteFails(t, ErrMalformed, func(w http.ResponseWriter, recorded string) {
		_, _ = io.WriteString(w, recorded[:len(recorded)-2])
	})
}

func TestAConnectionThatEndsEarlyIsRefused(t *testing.T) {
	everyRouteFails(t, ErrMalformed, func(w http.ResponseWriter, recorded string) {
		w.Header().Set("Content-Length", strconv.Itoa(len(recorded)+1))
		_, _ = io.WriteString(w, recorded)
	})
}

func TestAnEndlessAnswerIsCutOff(t *testing.T) {
	padding := strings.Repeat(" \n", 1<<15)
	everyRouteFails(t, ErrTooLarge, func(w http.ResponseWriter, recorded string) {
		for _, err := io.WriteString(w, recorded); err == nil; {
			_, err = io.WriteString(w, padding)
		}
	})
}

func TestAnotherServersAnswerIsRefused(t *testing.T) {
	for _, body := range []string{"", "<html>It works</html>\n", "{}", "null", "[]", `{"status":"ok"}`, `{"success":false}`, `{"segments":[{}],"data":[{}]}`} {
		everyRouteFails(t, ErrMalformed, func(w http.ResponseWriter, _ string) { _, _ = io.WriteString(w, body) })
	}
}

func TestARedirectIsNotFollowed(t *testing.T) {
	var followed atomic.Bool
	_, elsewhere := serve(t, func(http.ResponseWriter, *http.Request) { followed.Store(true) })
	everyRouteFails(t, ErrRedirected, func(w http.ResponseWriter, _ string) {
		w.Header().Set("Location", "http://"+elsewhere)
		w.WriteHeader(http.StatusTemporaryRedirect)
	})
	if followed.Load() {
		t.Error("the redirect was followed")
	}
}

// Go never proxies loopback, so only the transport can show this.
func TestNoProxyIsUsed(t *testing.T) {
	transport, ok := NewClient(prometheus.NewRegistry()).http.Transport.(*http.Transport)
	if !ok || transport.Proxy != nil {
		t.Error("the client may use a proxy")
	}
}

func TestASilentStoreTimesOut(t *testing.T) {
	client, address := serve(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := client.Health(ctx, address); !errors.Is(err, ErrUnreachable) {
		t.Errorf("got %v", err)
	}
}

func TestASteadyFaultReadsTheSameEachTime(t *testing.T) {
	client, address := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_ = conn.(*net.TCPConn).SetLinger(0)
			_ = conn.Close()
		}
	})
	_, first := client.Health(t.Context(), address)
	_, second := client.Health(t.Context(), address)
	if !errors.Is(first, syscall.ECONNRESET) || second == nil || first.Error() != second.Error() {
		t.Errorf("got %v, then %v", first, second)
	}
}

func TestAPeersMessageIsShortenedAndCleaned(t *testing.T) {
	client, address := answering(t, http.StatusBadRequest, `{"error_code":-600,"error_message":"\u001b[2J\n`+strings.Repeat("x", 9000)+`"}`)
	err := client.SetQuota(t.Context(), address, "a", 1)
	if !errors.Is(err, ErrRefused) || len(err.Error()) > 400 || strings.ContainsAny(err.Error(), "\x1b\n") {
		t.Errorf("got %q", err)
	}
}

func TestAnUnsafeTenantIsNeverSent(t *testing.T) {
	client, address := serve(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("sent %s %s", r.Method, r.URL) })
	errs := []error{client.SetQuota(t.Context(), address, "", 1), client.DeleteTenant(t.Context(), address, "")}
	for _, tenant := range []string{"", " ", "a/b", "&x", "#", "a\n", "_a", "é"} {
		_, err := client.Purge(t.Context(), address, tenant)
		errs = append(errs, err)
	}
	for i, err := range errs {
		if !errors.Is(err, ErrInvalidTenant) {
			t.Errorf("call %d: got %v", i, err)
		}
	}
}

func TestAVeryLongTenantIDDoesNotHideTheMetrics(t *testing.T) {
	body := `mooncake_tenant_evict_bytes_total{tenant_id="` + strings.Repeat("x", 10000) + "\"} 1\nmaster_total_capacity_bytes 7\n"
	got, err := parseMetrics(strings.NewReader(body))
	expect(t, "capacity", got.Capacity.TotalBytes, err, 7)
}

func TestRequestsAreCountedByResult(t *testing.T) {
	registry := prometheus.NewRegistry()
	client := NewClient(registry)
	health := recording(t, "elected_health.json")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, health) }))
	address := server.Listener.Addr().String()
	_, _ = client.Health(t.Context(), address)
	_, _ = client.Segments(t.Context(), address)
	server.Close()
	_, _ = client.Health(t.Context(), address)

	families, err := registry.Gather()
	got := map[string]float64{}
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			if labels := metric.GetLabel(); family.GetName() == "kvcache_operator_admin_requests_total" {
				got[labels[2].GetValue()+" "+labels[1].GetValue()] = metric.GetCounter().GetValue()
			}
		}
	}
	expect(t, "counts", got, err, map[string]float64{"/health ok": 1, "/get_segments_detail malformed": 1, "/health unreachable": 1})
}

func TestAJobThatHasSucceededHasNoKeysLeft(t *testing.T) {
	for status, blocked := range map[string]int64{"RUNNING": 8, "SUCCEEDED": 0} {
		client, address := answering(t, http.StatusOK, `{"status_name":"`+status+`","active_units":0,"blocked_units":8}`)
		job, err := client.Job(t.Context(), address, "1-2")
		expect(t, status, job, err, Job{Status: status, Blocked: blocked})
	}
}
