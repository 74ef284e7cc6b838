package store

import (
	"errors"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/kvcache-operator/kvcache-operator/informers/mooncake"
)

// lastTerm is shared by all pollers, so that a recreated backend repeats no term.
var lastTerm atomic.Uint64

// terms tells one stretch of a master's memory from the next. Mooncake gives no
// such id, so a term ends on any sign of a restart or an election. A master
// that was merely silent for a while keeps its term.
type terms struct {
	current     *Leader
	process     candidate
	health      mooncake.Health
	transitions int32
	counters    [2]int64
}

// leader picks the serving master, and starts a new term if it is not the one that served before.
func (t *terms) leader(target target, masters []Master, now time.Time) *Leader {
	if t.current != nil && slices.ContainsFunc(masters, func(m Master) bool { return t.process.is(m) && stoodDown(m) }) {
		t.current = nil
	}
	master, ok := serving(masters, target.holder, t.process)
	if !ok {
		return nil
	}
	process := target.masters[slices.IndexFunc(target.masters, func(c candidate) bool { return c.is(master) })]
	if t.current == nil || process != t.process || master.Health != t.health || target.transitions > t.transitions {
		t.process, t.health = process, master.Health
		t.begin(now)
	}
	t.transitions = max(t.transitions, target.transitions)
	return t.current
}

func (t *terms) begin(now time.Time) {
	t.current = &Leader{Pod: t.process.pod, UID: t.process.uid, Address: t.process.address, Term: lastTerm.Add(1), Since: now}
	t.counters = [2]int64{}
}

// restarted starts a new term if the counters went back, which is the only
// trace that a quick restart behind the same address leaves.
func (t *terms) restarted(metrics mooncake.Metrics, now time.Time) bool {
	restarted := metrics.Pings < t.counters[0] || metrics.Writes.Started < t.counters[1]
	if restarted {
		t.begin(now)
	}
	t.counters = [2]int64{metrics.Pings, metrics.Writes.Started}
	return restarted
}

func stoodDown(master Master) bool {
	return master.Reachable && !master.Serving || errors.Is(master.Err, syscall.ECONNREFUSED)
}

// serving picks among the masters that say they serve. Two can say so for a
// moment; the Lease holder then wins, and failing that the one that served before.
func serving(masters []Master, holder string, incumbent candidate) (best Master, ok bool) {
	rank := func(m Master) int {
		switch {
		case holder != "" && mooncake.Host(m.Address) == holder:
			return 2
		case incumbent.is(m):
			return 1
		default:
			return 0
		}
	}
	for _, master := range masters {
		if master.Serving && (!ok || rank(master) > rank(best)) {
			best, ok = master, true
		}
	}
	return best, ok
}
