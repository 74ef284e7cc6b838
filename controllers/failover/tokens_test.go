package failover

import (
	"testing"
	"time"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership/fixture"
)

func TestOnlyAnIdlePodWithADeadTokenIsLockedOut(t *testing.T) {
	for name, test := range map[string]struct {
		accountMade, now time.Time
		leaderServes     bool
		want             string
	}{
		"the account is as old as the Pods": {fixture.PodsStarted, fixture.AElected, true, ""},
		"a new account, under a leader":     {fixture.Later, fixture.Later, true, "b"},
		"a new account, once it stood down": {fixture.Later, fixture.Later, false, "a"},
		"the tokens have been renewed":      {fixture.Later, fixture.Later.Add(2 * time.Hour), false, ""},
	} {
		o := fixture.Settled()
		o.Pods[0].CreationTimestamp.Time, o.Pods[1].CreationTimestamp.Time = fixture.PodsStarted, fixture.PodsStarted
		fixture.Serve(&o, 0, test.leaderServes)
		got := ""
		if pod := lockedOut(o, test.accountMade, test.now); pod != nil {
			got = pod.Name
		}
		if got != test.want {
			t.Errorf("%s: Pod %q is locked out, want %q", name, got, test.want)
		}
	}
}
