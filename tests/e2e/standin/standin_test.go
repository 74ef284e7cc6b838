package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestAnswersEqualThoseRecordedFromARealMaster(t *testing.T) {
	known := &view{address: "10.77.0.14:50051"}
	for _, c := range []struct {
		recording, path string
		state           haState
		leader          *view
		status          int
	}{
		{"rbac_denied_health.json", "/health", standby, nil, http.StatusOK},
		{"standby_health.json", "/health", standby, known, http.StatusOK},
		{"standby_leader.json", "/leader", standby, known, http.StatusOK},
		{"standby_role.txt", "/role", standby, known, http.StatusOK},
		{"standby_ha_status.txt", "/ha_status", standby, known, http.StatusOK},
		{"standby_all_segments.json", "/get_all_segments", standby, known, http.StatusServiceUnavailable},
		{"warmup_health.json", "/health", warmingUp, known, http.StatusOK},
		{"warmup_role.txt", "/role", warmingUp, known, http.StatusOK},
		{"warmup_all_segments.json", "/get_all_segments", warmingUp, known, http.StatusServiceUnavailable},
		{"elected_health.json", "/health", serving, known, http.StatusOK},
		{"elected_leader.json", "/leader", serving, known, http.StatusOK},
		{"elected_ha_status.txt", "/ha_status", serving, known, http.StatusOK},
	} {
		want, err := os.ReadFile(filepath.Join("testdata", c.recording))
		if err != nil {
			t.Fatal(err)
		}
		answer := httptest.NewRecorder()
		(&admin{state: c.state, leader: c.leader}).ServeHTTP(answer, httptest.NewRequest(http.MethodGet, c.path, nil))
		if answer.Code != c.status || answer.Body.String() != string(want) {
			t.Errorf("%s: got %d %s, want %d %s", c.recording, answer.Code, answer.Body, c.status, want)
		}
	}
}

func TestTheRealMasterGetsEveryFlagButTheElection(t *testing.T) {
	flags := parseFlags(strings.Fields(
		"-rpc_address=127.0.0.2 --enable-ha -ha_backend_type=k8s -ha_backend_connstring=store/leader -v=1"))
	lease, err := flags.lease()
	if err != nil || lease.Namespace != "store" || lease.Name != "leader" {
		t.Errorf("the Lease is %s/%s (%v), want store/leader", lease.Namespace, lease.Name, err)
	}
	if !flags.leaseElection() || flags.identity() != "127.0.0.2:50051" {
		t.Errorf("election %t as %s, want one as 127.0.0.2:50051", flags.leaseElection(), flags.identity())
	}
	if want := []string{"-rpc_address=127.0.0.2", "-v=1"}; !slices.Equal(flags.passed, want) {
		t.Errorf("passed %v, want %v", flags.passed, want)
	}
}

func TestAMembersConnectionStringIsRefused(t *testing.T) {
	_, err := parseFlags([]string{"-ha_backend_connstring=k8s://store/leader"}).lease()
	if err == nil || !strings.Contains(err.Error(), "multiple '/'") {
		t.Errorf("got %v, want Mooncake's complaint", err)
	}
}
