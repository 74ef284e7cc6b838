package standby

import (
	"context"
	"net/http"
	"net/http/httptest"
	"testing"
)

func TestAHeldProbePassesOnlyIfAMasterThenSaysSo(t *testing.T) {
	for name, test := range map[string]struct {
		agent        string
		handsOver    bool
		master, want int
	}{
		"a standby":                {"kube-probe/1.34", false, http.StatusOK, http.StatusServiceUnavailable},
		"a master that serves":     {"kube-probe/1.34", true, http.StatusOK, http.StatusOK},
		"a master that does not":   {"kube-probe/1.34", true, http.StatusServiceUnavailable, http.StatusServiceUnavailable},
		"a caller that is not one": {"curl", true, http.StatusOK, http.StatusServiceUnavailable},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			master := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(test.master) }))
			defer master.Close()
			closed := make(chan struct{})
			if test.handsOver {
				close(closed)
			}
			ctx := context.WithValue(t.Context(), http.LocalAddrContextKey, master.Listener.Addr())
			probe, answer := httptest.NewRequestWithContext(ctx, http.MethodGet, readinessPath, nil), httptest.NewRecorder()
			probe.Header.Set("User-Agent", test.agent)

			holdReadiness(closed)(answer, probe)
			if answer.Code != test.want {
				t.Errorf("the probe got %d, want %d", answer.Code, test.want)
			}
		})
	}
}
