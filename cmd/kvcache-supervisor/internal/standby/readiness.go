package standby

import (
	"context"
	"net"
	"net/http"
	"strings"
	"time"
)

const (
	readinessPath = "/get_all_segments"
	// probeHold exceeds the probe's period, so the kubelet asks again as soon as it has an answer.
	// Together with masterHealthTimeout it stays within the probe's timeout of 5 s.
	probeHold           = 1500 * time.Millisecond
	masterHealthTimeout = 3 * time.Second
	masterPoll          = 10 * time.Millisecond
)

// holdReadiness keeps the kubelet's probe waiting, and passes it if a master takes the port over
// meanwhile. The winner so joins the Service at once, and not up to a probe period later.
func holdReadiness(closed <-chan struct{}) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if strings.HasPrefix(r.UserAgent(), "kube-probe/") {
			select {
			case <-closed:
				if masterTurnsReady(r) {
					return
				}
			case <-time.After(probeHold):
			case <-r.Context().Done():
			}
		}
		refuse(w, r)
	}
}

// masterTurnsReady repeats a probe, at the address where it arrived, until it passes.
func masterTurnsReady(probe *http.Request) bool {
	ctx, cancel := context.WithTimeout(probe.Context(), masterHealthTimeout)
	defer cancel()
	local, _ := ctx.Value(http.LocalAddrContextKey).(net.Addr)
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+local.String()+readinessPath, nil)
	if err != nil {
		return false
	}
	direct := &http.Transport{DisableKeepAlives: true}
	for ; ctx.Err() == nil; time.Sleep(masterPoll) {
		if answer, err := direct.RoundTrip(request); err == nil {
			_ = answer.Body.Close()
			if answer.StatusCode == http.StatusOK {
				return true
			}
		}
	}
	return false
}
