package leader

import (
	"testing"
	"time"
)

func TestOnlyAnIdlePodWithADeadTokenIsLockedOut(t *testing.T) {
	for name, test := range map[string]struct {
		accountMade, now time.Time
		leaderServes     bool
		want             string
	}{
		"the account is as old as the Pods": {podsStarted, aElected, true, ""},
		"a new account, under a leader":     {later, later, true, "b"},
		"a new account, once it stood down": {later, later, false, "a"},
		"the tokens have been renewed":      {later, later.Add(2 * time.Hour), false, ""},
	} {
		o := settledObservation()
		o.pods[0].CreationTimestamp.Time, o.pods[1].CreationTimestamp.Time = podsStarted, podsStarted
		o.serve(0, test.leaderServes)
		got := ""
		if pod := o.lockedOut(test.accountMade, test.now); pod != nil {
			got = pod.Name
		}
		if got != test.want {
			t.Errorf("%s: Pod %q is locked out, want %q", name, got, test.want)
		}
	}
}
