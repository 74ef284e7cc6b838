package mooncake

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
)

func recording(tb testing.TB, name string) string {
	tb.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		tb.Fatal(err)
	}
	return string(data)
}

func serve(t *testing.T, handler http.HandlerFunc) (*Client, string) {
	t.Helper()
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return NewClient(prometheus.NewRegistry()), server.Listener.Addr().String()
}

func answering(t *testing.T, status int, body string) (*Client, string) {
	t.Helper()
	return serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	})
}

func expect[T any](t *testing.T, name string, got T, err error, want T) {
	t.Helper()
	if err != nil {
		t.Fatalf("%s: %v", name, err)
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", name, diff)
	}
}

func TestOnlyServiceReadyMeansServing(t *testing.T) {
	for name, want := range map[string]Health{
		"elected_health.json":      {Serving: true, LeaderAddress: "10.77.0.14:50051"},
		"warmup_health.json":       {LeaderAddress: "10.77.0.14:50051"},
		"standby_health.json":      {LeaderAddress: "10.77.0.14:50051"},
		"rbac_denied_health.json":  {},
		"single_empty_health.json": {Serving: true},
	} {
		client, address := answering(t, http.StatusOK, recording(t, name))
		got, err := client.Health(t.Context(), address)
		expect(t, name, got, err, want)
	}
}

func TestSegmentsAreListedByName(t *testing.T) {
	for name, want := range map[string][]Segment{
		"single_empty_segments_detail.json": {},
		"draining_segments_detail.json": {
			{ID: "16595581482922593549-16924402944468188080", Name: "10.77.0.1:18301", Client: "10827010327753618637-5043527194236056205", Endpoint: "10.77.0.1:16280", Protocol: "tcp", Status: "DRAINING", SizeBytes: 256 << 20},
			{ID: "14794011377003135797-12908352929641523377", Name: "10.77.0.1:18302", Client: "5497501668767611060-5877293138169735841", Endpoint: "10.77.0.1:16373", Protocol: "tcp", Status: SegmentOK, SizeBytes: 256 << 20, UsedBytes: 8 << 20},
		},
	} {
		client, address := answering(t, http.StatusOK, recording(t, name))
		got, err := client.Segments(t.Context(), address)
		expect(t, name, got, err, want)
	}
}

func TestUsageIsReadUnderBothSpellings(t *testing.T) {
	want := map[string]Quota{
		"team-a": {RequestedBytes: 64 << 20, EffectiveBytes: 64 << 20, UsedBytes: 8 << 20, Registered: true},
		"team-b": {RequestedBytes: 128 << 20, EffectiveBytes: 128 << 20, Registered: true},
	}
	for name, body := range map[string]string{
		"charged_bytes": recording(t, "mt_quota_list.json"),
		// Not a recording: the fields are those of the 0.3.12.post1 source.
		"used_bytes": `{"success":true,"data":[
			{"tenant_id":"team-a","requested_quota_bytes":67108864,"effective_quota_bytes":67108864,"used_bytes":7340032,"reserved_bytes":1048576,"committed_count":7,"metadata_object_count":8,"over_quota":false,"has_explicit_policy":true},
			{"tenant_id":"team-b","requested_quota_bytes":134217728,"effective_quota_bytes":134217728,"used_bytes":0,"reserved_bytes":0,"committed_count":0,"metadata_object_count":0,"over_quota":false,"has_explicit_policy":true}]}`,
	} {
		client, address := answering(t, http.StatusOK, body)
		got, err := client.Quotas(t.Context(), address)
		expect(t, name, got, err, want)
	}
}

func TestAnEmptyLedgerIsNoError(t *testing.T) {
	client, address := answering(t, http.StatusOK, recording(t, "mt_quota_list_empty.json"))
	got, err := client.Quotas(t.Context(), address)
	expect(t, "quotas", got, err, map[string]Quota{})
}

func TestMetricsGiveCapacityWritesAndPressure(t *testing.T) {
	client, address := answering(t, http.StatusOK, recording(t, "mt_metrics.txt"))
	got, err := client.Metrics(t.Context(), address)
	expect(t, "metrics", got, err, Metrics{
		Capacity: Capacity{TotalBytes: 512 << 20, UsedBytes: 4 << 20, Keys: 4},
		Writes:   Writes{Started: 32, Refused: 3, Completed: 29},
		Pings:    28,
		Pressure: map[string]int64{"team-a": 25<<20 + 2},
	})

	client, address = answering(t, http.StatusOK, recording(t, "offload_metrics.txt"))
	got, err = client.Metrics(t.Context(), address)
	expect(t, "disk", [2]int64{got.Capacity.DiskTotalBytes, got.Capacity.DiskUsedBytes}, err, [2]int64{1 << 30, 8323072})

	client, address = answering(t, http.StatusOK, recording(t, "standby_metrics.txt"))
	got, err = client.Metrics(t.Context(), address)
	expect(t, "standby", got, err, Metrics{Pressure: map[string]int64{}})
}

func TestEachRecordedRefusalHasItsOwnError(t *testing.T) {
	for _, c := range []struct {
		name   string
		status int
		want   error
	}{
		{"standby_quota_list.json", http.StatusServiceUnavailable, ErrNotServing},
		{"standby_segments_detail.json", http.StatusServiceUnavailable, ErrNotServing},
		{"single_empty_quota_list.json", http.StatusConflict, ErrLedgerOff},
		{"mtoff_quota_put.json", http.StatusConflict, ErrLedgerOff},
		{"mt_quota_delete_unknown.json", http.StatusNotFound, ErrTenantUnknown},
		{"mt_quota_delete_not_empty.json", http.StatusConflict, ErrTenantNotEmpty},
		{"mt_readonly_quota_put.json", http.StatusInternalServerError, ErrPolicyReadOnly},
		{"mt_quota_put_zero.json", http.StatusBadRequest, ErrRefused},
		{"single_unknown_route.txt", http.StatusNotFound, ErrUnsupported},
	} {
		client, address := answering(t, c.status, recording(t, c.name))
		if err := client.DeleteTenant(t.Context(), address, "team-a"); !errors.Is(err, c.want) {
			t.Errorf("%s: got %v, want %v", c.name, err, c.want)
		}
	}
}

func TestChangesAreSentAsTheMasterExpects(t *testing.T) {
	replies := map[string]string{
		http.MethodPut:    recording(t, "mt_quota_put.json"),
		http.MethodPost:   recording(t, "mt_remove_all_force.json"),
		http.MethodDelete: recording(t, "mt_quota_delete.json"),
	}
	sent := make(chan string, len(replies))
	client, address := serve(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		sent <- r.Method + " " + r.RequestURI + " " + string(body)
		_, _ = io.WriteString(w, replies[r.Method])
	})
	put := client.SetQuota(t.Context(), address, "a&b", 1<<40)
	removed, purge := client.Purge(t.Context(), address, "team-a")
	expect(t, "removed keys", removed, errors.Join(put, purge, client.DeleteTenant(t.Context(), address, "team-a")), 4)
	expect(t, "requests", []string{<-sent, <-sent, <-sent}, nil, []string{
		`PUT /api/v1/tenant_quotas?tenant_id=a%26b {"requested_quota_bytes":1099511627776}`,
		"POST /api/v1/remove_all?force=true&tenant_id=team-a ",
		"DELETE /api/v1/tenant_quotas?tenant_id=team-a ",
	})
}

func TestHostIsFoundInEverySpelling(t *testing.T) {
	for endpoint, want := range map[string]string{
		"10.0.0.1:50051":         "10.0.0.1",
		"10.0.0.1":               "10.0.0.1",
		"member.example:12300":   "member.example",
		"[fd00::1]:50051":        "fd00::1",
		"fd00::1:50051":          "fd00::1",
		"fd00::1:9003":           "fd00::1",
		"fd00:0:0:0:0:0:0:A:123": "fd00::a",
		"[fe80::1%eth0]:50051":   "fe80::1",
		"[::ffff:10.0.0.1]:1":    "10.0.0.1",
		"[fd00::1:2]":            "fd00::1:2",
		"fd00::1":                "fd00::1",
		"":                       "",
	} {
		if got := Host(endpoint); got != want {
			t.Errorf("Host(%q) = %q, want %q", endpoint, got, want)
		}
	}
}
