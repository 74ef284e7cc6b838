//go:build chaos

package transfers

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"strconv"
	"sync/atomic"
	"testing"
	"time"
)

// faults each last about the given time, and end healed.
var faults = []struct {
	name   string
	inject func(r *rig, period time.Duration)
}{
	{"a paused client", func(r *rig, period time.Duration) { r.far.pause(lasting(period)) }},
	{"a black hole", func(r *rig, period time.Duration) { r.blackHole(); time.Sleep(period) }},
	{"a slow link", func(r *rig, period time.Duration) { r.limit(500); time.Sleep(period) }},
	{"a paused member", func(r *rig, period time.Duration) { r.member.pause(lasting(period)) }},
}

func number(t *testing.T, name string, fallback int) int {
	value, err := strconv.Atoi(cmp.Or(os.Getenv(name), strconv.Itoa(fallback)))
	if err != nil || value < 0 {
		t.Fatalf("%s is %q, and must be a whole number", name, os.Getenv(name))
	}
	return value
}

// Two tenants keep a small member full while the far one suffers. Every third fault has a change of leader within it.
func TestChaosOnTheDataPathDamagesNothing(t *testing.T) {
	const rigs = 8
	seed, total := number(t, "CHAOS_SEED", rand.IntN(1e6)), number(t, "CHAOS_TRANSFERS", 48)
	var read atomic.Int64
	t.Cleanup(func() {
		t.Logf("CHAOS_SEED=%d CHAOS_TRANSFERS=%d: %d values were read and compared", seed, total, read.Load())
	})
	for lane := range min(rigs, total) {
		t.Run(fmt.Sprint("Rig", lane), func(t *testing.T) {
			t.Parallel()
			// With a short lease, what was just read can be evicted, and memory changes hands all the time.
			r := newRig(t, setup{ledger: true, leaderFlags: []string{"-default_kv_lease_ttl=2000"}, noGuard: unprotected, noRelay: unprotected})
			for _, c := range []*client{r.near, r.far} {
				c.do("churn", batch{Size: mebibyte / 4})
			}
			dice := rand.New(rand.NewPCG(uint64(seed), uint64(lane)))
			for range (total - lane + rigs - 1) / rigs {
				r.suffer(dice)
			}
			read.Add(int64(r.near.do("report", batch{}).Moved + r.far.do("report", batch{}).Moved))
		})
	}
}

// unprotected shows what the faults do to a store that has neither the guard nor the relay.
var unprotected = os.Getenv("CHAOS_UNPROTECTED") != ""

func (r *rig) suffer(dice *rand.Rand) {
	fault, period := faults[dice.IntN(len(faults))], time.Duration(1+dice.ExpFloat64()*8)*time.Second
	period, newLeader := min(period, 35*time.Second), dice.IntN(3) == 0
	r.t.Logf("%s for %s; new leader: %t", fault.name, period, newLeader)

	// At this rate the far client is in a transfer most of the time.
	r.limit(40_000)
	before := r.carried()
	r.await("a transfer", func() bool { return r.carried() > before+mebibyte/2 })
	if newLeader {
		r.replaceLeader()
	}
	fault.inject(r, period)
	r.heal()

	for _, c := range []*client{r.near, r.far} {
		hits := c.do("report", batch{}).Moved
		r.await("hits to resume", func() bool {
			got := c.do("report", batch{})
			if got.Wrong > 0 || !c.running() {
				r.t.Fatalf("%d values or buffers were wrong; the client runs: %t", got.Wrong, c.running())
			}
			return got.Moved > hits+32
		})
	}
}
