package ledger

import (
	"time"

	"golang.org/x/time/rate"
)

const (
	// usagePeriod is the least time between two writes that only bring usage up to date.
	usagePeriod = 30 * time.Second
	// grantPause is the same for grants, for each Binding written. On an oversubscribed backend,
	// one edit changes every grant.
	grantPause = 20 * time.Millisecond
	// passPause is the time between passes, for each Binding, once passBurst have run back to back.
	// A pass costs in proportion to the Bindings, so this caps a backend's share of the CPU.
	passPause = 500 * time.Microsecond
	passBurst = 4

	firstRemovalRetry, lastRemovalRetry = time.Second, time.Minute
)

// pacing has the timers that space out the work on one backend. Losing it costs a few requests, and gives unexplained tenants longer.
type pacing struct {
	bindings         int
	passes           *rate.Limiter
	usageAt, grantAt time.Time

	term     uint64
	removals map[string]retry

	flushes map[string]*flushing

	unexplainedSince map[string]time.Time
	// unsaved stands in for a record that the API server refuses.
	unsaved *savedRecord
	parsed  parsedRecord
}

type retry struct {
	at    time.Time
	delay time.Duration
}

// wait returns zero if a pass may run now, and otherwise how long until one may.
func (m *pacing) wait(now time.Time) time.Duration {
	pause := passPause * time.Duration(max(m.bindings, 1))
	if m.passes == nil {
		m.passes = rate.NewLimiter(rate.Every(pause), passBurst)
	}
	m.passes.SetLimitAt(now, rate.Every(pause))
	if m.passes.AllowN(now, 1) {
		return 0
	}
	return max(time.Duration((1-m.passes.TokensAt(now))*float64(pause)), time.Millisecond)
}

// keepRemovals forgets the delays of all other tenants, and of all under a new leader.
func (m *pacing) keepRemovals(term uint64, tenants []string) {
	kept := map[string]retry{}
	for _, tenant := range tenants {
		if retry, ok := m.removals[tenant]; ok && term == m.term {
			kept[tenant] = retry
		}
	}
	m.term, m.removals = term, kept
}

// postpone returns when to try a tenant's removal again.
func (m *pacing) postpone(tenant string, now time.Time) time.Time {
	delay := min(max(2*m.removals[tenant].delay, firstRemovalRetry), lastRemovalRetry)
	m.removals[tenant] = retry{at: now.Add(delay), delay: delay}
	return now.Add(delay)
}
