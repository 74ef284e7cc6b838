package store

import (
	"errors"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
)

// lastTerm is shared by all pollers, so that a recreated backend repeats no term.
var lastTerm atomic.Uint64

// terms decides who leads, for every handler. A term is the period in which one master process serves
// from one index. Mooncake gives it no id, so it ends on any sign of a restart or an election. A master
// that is merely silent or busy keeps its term, and so does one whose Lease is deleted.
type terms struct {
	// current is nil between two terms.
	current *Leader
	process candidate
	// began is the start of the latest term, in whole seconds.
	began time.Time
	// health is zero until the master has answered in this term.
	health      mooncake.Health
	transitions int32
	acquired    time.Time
	counters    [2]int64
}

// leader brings the term up to date, and returns its master if that has just said that it serves.
func (t *terms) leader(target target, masters []Master, now time.Time) *Leader {
	if t.began.IsZero() {
		t.resume(target, now)
	}
	if t.current != nil && t.ended(target, masters) {
		t.current = nil
	}
	master, found := t.choose(target, masters)
	if found {
		process := target.masters[slices.IndexFunc(target.masters, func(c candidate) bool { return c.is(master) })]
		if t.current == nil || process != t.process {
			t.process = process
			t.begin(target.takeover(process), now)
		}
	}
	t.transitions, t.acquired = max(t.transitions, target.transitions), target.acquired
	if !master.Serving {
		return nil
	}
	t.health = master.Health
	return t.current
}

func (t *terms) tenure() Tenure {
	if t.current == nil {
		return Tenure{}
	}
	return Tenure{Pod: t.current.Pod, Began: t.began}
}

// resume takes up the term that an earlier operator process recorded, if that container still runs.
func (t *terms) resume(target target, now time.Time) {
	recorded := target.recorded
	if recorded.Since == nil {
		return
	}
	t.began, t.transitions = recorded.Since.Time, recorded.Transitions
	if pod, found := target.pods[recorded.Pod]; found && !pod.started.After(t.began) {
		t.process = pod.master
		t.current = newTerm(t.process, now)
	}
}

func (t *terms) ended(target target, masters []Master) bool {
	pod, managed := target.pods[t.process.pod]
	if pod.master != t.process && !slices.Contains(target.masters, t.process) {
		return true
	}
	// The operator also raises the count, to make up for a Lease that was deleted.
	wonAgain := target.transitions > t.transitions && (!target.acquired.Equal(t.acquired) || t.acquired.IsZero())
	followsLease := pod.elected || !managed
	if wonAgain && followsLease || pod.barred {
		return true
	}
	i := slices.IndexFunc(masters, t.process.is)
	switch {
	case i < 0:
		return false
	case masters[i].Reachable:
		healthChanged := t.health.Serving && masters[i].Health != t.health
		return !masters[i].Serving || healthChanged
	}
	// A NetworkPolicy can refuse too, so where there is a kubelet, its word is waited for.
	return !managed && errors.Is(masters[i].Err, syscall.ECONNREFUSED)
}

// choose picks among the masters that serve. Two can do so for a moment; the Lease holder then wins, and
// failing that the one that served before. Between terms, the kubelet's word counts for a silent one.
func (t *terms) choose(target target, masters []Master) (best Master, found bool) {
	rank := func(m Master) int {
		switch {
		case target.holder != "" && mooncake.Host(m.Address) == target.holder:
			return 2
		case t.process.is(m):
			return 1
		}
		return 0
	}
	for _, master := range masters {
		pod := target.pods[master.Pod]
		vouchedFor := t.current == nil && !master.Reachable && pod.ready && !pod.terminating
		eligible := (master.Serving || vouchedFor) && !pod.barred
		if eligible && (!found || rank(master) > rank(best)) {
			best, found = master, true
		}
	}
	return best, found
}

// begin starts a term. If takeover is no later than the last one's start, the same process has won again.
func (t *terms) begin(takeover, now time.Time) {
	if takeover = takeover.Truncate(time.Second); !takeover.After(t.began) {
		takeover = slices.MaxFunc([]time.Time{now.Truncate(time.Second), t.began.Add(time.Second)}, time.Time.Compare)
	}
	t.current, t.began, t.health, t.counters = newTerm(t.process, now), takeover, mooncake.Health{}, [2]int64{}
}

func newTerm(process candidate, now time.Time) *Leader {
	return &Leader{Pod: process.pod, UID: process.uid, Address: process.address, Term: lastTerm.Add(1), Since: now}
}

// restarted starts a new term if the counters went back, which is the only
// trace that a quick restart behind the same address leaves.
func (t *terms) restarted(metrics mooncake.Metrics, now time.Time) bool {
	restarted := metrics.Pings < t.counters[0] || metrics.Writes.Started < t.counters[1]
	if restarted {
		t.begin(time.Time{}, now)
	}
	t.counters = [2]int64{metrics.Pings, metrics.Writes.Started}
	return restarted
}
