package store

import (
	"cmp"
	"context"
	"hash/fnv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/informers"
)

// pace holds a poller's timers.
type pace struct {
	// idle is the period of a settled store, and fast the period after a change.
	idle, fast time.Duration
	// fastShare stretches the fast period, for each store that is polled at it, so that a whole
	// fleet in flux costs no more than a part of it. Events still cause a poll at once.
	fastShare time.Duration
	// fastFor is how long a change keeps the fast period, and searchFor the same while no master serves.
	fastFor, searchFor time.Duration
	// rest is the least pause between two polls, which turns a burst of events into one.
	rest time.Duration
	// healthWait is how long a poll waits for a master's /health before it goes on without it.
	healthWait time.Duration
	// healthTimeout and readTimeout end a request.
	healthTimeout, readTimeout time.Duration
	// pressedFor is how long a tenant counts as pressed after an eviction or a refusal.
	pressedFor time.Duration
}

var defaultPace = pace{
	idle: 10 * time.Second, fast: 500 * time.Millisecond, fastShare: 25 * time.Millisecond,
	// A killed member stays listed for 10 s.
	fastFor: 15 * time.Second, searchFor: time.Minute,
	rest: 50 * time.Millisecond, healthWait: 250 * time.Millisecond,
	healthTimeout: 3 * time.Second, readTimeout: 5 * time.Second,
	pressedFor: time.Minute,
}

// poller watches one backend's store from a goroutine of its own, so that a silent store delays no other.
type poller struct {
	name    string
	client  *mooncake.Client
	pace    pace
	locate  func() (target, bool)
	changed func()
	stop    context.CancelFunc
	// fastPollers counts the watcher's pollers that wait out a fast period.
	fastPollers *atomic.Int64

	woken         chan struct{}
	fastRequested atomic.Bool // something happened: poll fast for a while
	readAllRoutes atomic.Bool // the next poll reads every route

	// Only the polling goroutine touches these.
	health   healthProbes
	terms    terms
	pressure pressure
	frequent bool

	mu          sync.Mutex
	last        *Snapshot
	quotasAsked time.Time
}

func (p *poller) run(ctx context.Context) {
	defer p.health.running.Wait()
	var lastChange time.Time
	for ctx.Err() == nil {
		start := time.Now()
		fastRequested := p.fastRequested.Swap(false)
		p.health.quiet = !fastRequested && !p.pace.pollsFast(start.Sub(lastChange), false)
		moved, searching := p.poll(ctx)
		if fastRequested || moved {
			lastChange = start
		}
		// Resting as long as the poll took keeps a large store from using a whole core.
		sleep(ctx, min(max(p.pace.rest, time.Since(start)), p.pace.fast), nil)
		p.awaitNextPoll(ctx, start, lastChange, searching)
	}
}

func (p *poller) awaitNextPoll(ctx context.Context, start, lastChange time.Time, searching bool) {
	next := p.idleSlot(start)
	if p.frequent {
		next = start.Add(p.period())
	}
	if p.pace.pollsFast(start.Sub(lastChange), searching) {
		next = start.Add(p.pace.fastPeriod(p.fastPollers.Add(1)))
		defer p.fastPollers.Add(-1)
	}
	sleep(ctx, time.Until(next), p.woken)
}

// period is that of a settled store.
func (p *poller) period() time.Duration {
	if p.frequent {
		return p.pace.idle / 5
	}
	return p.pace.idle
}

func (p pace) pollsFast(sinceChange time.Duration, searching bool) bool {
	if searching {
		return sinceChange < p.searchFor
	}
	return sinceChange < p.fastFor
}

func (p pace) fastPeriod(fastPollers int64) time.Duration {
	return min(max(p.fast, time.Duration(fastPollers)*p.fastShare), p.idle)
}

func (p *poller) idleSlot(start time.Time) time.Time {
	// Each backend has its own slot in the idle period, so that they do not all poll together.
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(p.name))
	slot := time.Duration(hash.Sum64()>>1) % p.pace.idle
	return start.Add(-slot).Truncate(p.pace.idle).Add(slot + p.pace.idle)
}

func sleep(ctx context.Context, d time.Duration, woken <-chan struct{}) {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-timer.C:
	case <-woken:
	}
}

// pollFast asks for a poll now, and for fast ones after it.
func (p *poller) pollFast() {
	p.fastRequested.Store(true)
	p.wake()
}

func (p *poller) wake() {
	select {
	case p.woken <- struct{}{}:
	default:
	}
}

// poll takes and publishes one snapshot. It reports whether masters or
// segments came or went, and whether there are masters but none serves.
func (p *poller) poll(ctx context.Context) (moved, searching bool) {
	defer informers.SurvivePanic()
	target, ok := p.locate()
	if !ok {
		return false, false
	}
	p.frequent = target.frequent
	previous, known := p.snapshot()
	if previous.BackendUID != target.uid {
		previous, known, p.terms = Snapshot{}, false, terms{}
	}
	next := previous
	next.BackendUID, next.Taken = target.uid, time.Now()

	var late map[string]bool
	next.Masters, late = p.askMasters(ctx, target, previous.Masters, known)
	next.Leader = p.terms.leader(target, next.Masters, next.Taken)
	if next.Vacant = (time.Time{}); next.Leader == nil {
		next.Vacant = cmp.Or(previous.Vacant, next.Taken)
	}
	quotasAsked := time.Now()
	switch {
	case next.Leader == nil:
		next.fail(mooncake.ErrNotServing)
	case late[next.Leader.Address] && sameLeader(previous.Leader, next.Leader):
		quotasAsked = time.Time{}
	case late[next.Leader.Address]:
		next.fail(mooncake.ErrUnreachable)
	default:
		quotasAsked = p.readLeader(ctx, target, &next)
	}
	next.Tenure = p.terms.tenure()
	next.Pressed = p.pressure.pressed(next.Taken.Add(-p.pace.pressedFor))
	if ctx.Err() == nil {
		p.publish(next, quotasAsked)
	}
	return !sameShape(previous, next), next.Leader == nil && len(target.masters) > 0
}

func (p *poller) snapshot() (Snapshot, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.last == nil {
		return Snapshot{}, false
	}
	return *p.last, true
}

// publish stores next, but not its quotas if the same leader was asked for them again after quotasAsked.
func (p *poller) publish(next Snapshot, quotasAsked time.Time) {
	p.mu.Lock()
	previous := p.last
	if previous != nil && next.Leader != nil && sameLeader(previous.Leader, next.Leader) && quotasAsked.Before(p.quotasAsked) {
		next.Quotas = previous.Quotas
	} else {
		p.quotasAsked = quotasAsked
	}
	next.Err = next.firstError()
	p.last = &next
	p.mu.Unlock()
	if previous == nil || !same(*previous, next) {
		p.changed()
	}
}

// refreshQuotas lists the ledger outside the polls, and raises no event.
func (p *poller) refreshQuotas(ctx context.Context) (Snapshot, bool) {
	before, ok := p.snapshot()
	if !ok || before.Leader == nil {
		return before, ok
	}
	asked := time.Now()
	before.Quotas = read(ctx, p, before.Quotas, before.Leader, p.client.Quotas)

	p.mu.Lock()
	defer p.mu.Unlock()
	if sameLeader(p.last.Leader, before.Leader) && asked.After(p.quotasAsked) {
		next := *p.last
		next.Quotas, p.quotasAsked = before.Quotas, asked
		p.last = &next
	}
	if before.Quotas.Err != nil {
		p.pollFast()
	}
	return *p.last, true
}
