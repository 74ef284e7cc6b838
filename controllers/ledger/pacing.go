package ledger

import (
	"cmp"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/sets"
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

	// removalRetry is the time between tries to drop a tenant that still has keys.
	removalRetry = 15 * time.Second
)

// pacing has the timers that space out the work on one backend. Losing it costs a few requests, and gives unexplained tenants longer.
type pacing struct {
	bindings         int
	passes           *rate.Limiter
	usageAt, grantAt time.Time

	// tried has when each tenant that could not be dropped was last tried.
	tried map[string]time.Time

	flushes map[string]*flushing

	unexplainedSince map[string]time.Time
	// awaitedSince is the observation's. vacated means that the store has been purged since.
	awaitedSince time.Time
	vacated      bool
	// last is the record as it was last seen or made. unsaved means that the API server does not have it.
	last    *savedRecord
	unsaved bool
	parsed  parsedRecord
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

// overdue returns the tenants that have been unexplained for that long.
func (m *pacing) overdue(now time.Time, timeout time.Duration) sets.Set[string] {
	overdue := sets.New[string]()
	for tenant, since := range m.unexplainedSince {
		if now.Sub(since) >= timeout {
			overdue.Insert(tenant)
		}
	}
	return overdue
}

// timeUnexplained starts the clock of each newly unexplained tenant, and forgets those of the explained.
func (m *pacing) timeUnexplained(unexplained []string, now time.Time) {
	since := make(map[string]time.Time, len(unexplained))
	for _, tenant := range unexplained {
		since[tenant] = cmp.Or(m.unexplainedSince[tenant], now)
	}
	m.unexplainedSince = since
}
