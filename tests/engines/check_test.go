//go:build engines

package engines

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

func (r *replica) name() string { return r.pod.Namespace + "/" + r.pod.Name }

// checkSaysWhoShares has a replica that stores and serves as usual, and never hits.
func (s *service) checkSaysWhoShares(t *testing.T) {
	odd := s.strangerMisses(t, s.binding, s.server.odd)
	as := "--as=" + env.Developer(t, s.binding.Namespace)
	t.Log("\n" + harness.MustRun(t, "kubectl-kvcache", "check", "-n", odd.pod.Namespace, "pod/"+odd.pod.Name, as))

	report := env.Check(t, s.binding.Namespace, "pod/"+s.reader.pod.Name, as)
	if len(report.Failures) > 0 || len(report.Members) != 1 || report.Members[0].Result != "Passed" || !report.Engine.Guarded {
		t.Fatalf("got %+v", report)
	}
	found := report.Engine.Clients[0]
	requireLogged(t, s.reader, "keys start with "+found.Prefix)
	if found.Engine != s.server.annotation || found.Facts["weights"] == "" || found.Facts["layout"] == "" || found.Naming["model"] == "" {
		t.Errorf("the guard has found %+v", found)
	}
	if !slices.Equal(report.Engine.SharesWith, []string{s.writer.name()}) {
		t.Errorf("it shares with %v", report.Engine.SharesWith)
	}
	if got, want := fmt.Sprint(report.Engine.DiffersFrom), "[{"+odd.name()+" [{"+s.server.oddness+"}]}]"; got != want {
		t.Errorf("it differs as %s, want %s", got, want)
	}
}

func requireCheckFails(t *testing.T, r *replica, text string) {
	t.Helper()
	if failures := env.Check(t, r.pod.Namespace, "pod/"+r.pod.Name).Failures; len(failures) != 1 || !strings.Contains(failures[0].Message, text) {
		t.Errorf("its check fails with %v, want %q", failures, text)
	}
}
