package store

import (
	"context"
	"errors"
	"maps"
	"time"

	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
)

// readLeader updates the readings of s, and returns when it asked for the
// quotas, or zero if it did not. Fast polls look for a change of members; the
// larger answers are read again only after one, or when they have aged.
func (p *poller) readLeader(ctx context.Context, target target, s *Snapshot) time.Time {
	before := s.Segments
	s.Segments = read(ctx, p, s.Segments, s.Leader, p.client.Segments)
	if errors.Is(s.Segments.Err, mooncake.ErrUnreachable) {
		s.fail(s.Segments.Err)
		return time.Now()
	}
	all := p.readAllRoutes.Swap(false) || !sameMounts(before.Value, s.Segments.Value) ||
		s.Capacity.Term != s.Leader.Term || s.Taken.Sub(s.Capacity.At) >= p.period()/2

	// Without a listing, only the capacity shows that a member has mounted.
	if all || s.Capacity.Err != nil || s.Segments.Unsupported() {
		p.readMetrics(ctx, s)
	}
	asked := time.Now()
	current, _ := p.snapshot()
	switch {
	case !target.ledger:
		s.Quotas = Reading[map[string]mooncake.Quota]{Err: mooncake.ErrLedgerOff}
	case all || s.Quotas.Term != s.Leader.Term || current.Quotas.Err != nil:
		s.Quotas = read(ctx, p, s.Quotas, s.Leader, p.client.Quotas)
	default:
		return time.Time{}
	}
	return asked
}

func (p *poller) readMetrics(ctx context.Context, s *Snapshot) {
	metrics := read(ctx, p, Reading[mooncake.Metrics]{}, s.Leader, p.client.Metrics)
	if metrics.Err != nil {
		s.Capacity.Err, s.Writes.Err = metrics.Err, metrics.Err
		return
	}
	if p.terms.restarted(metrics.Value, s.Taken) {
		s.Leader = p.terms.current
		if s.Segments.Fresh() {
			s.Segments.Term = s.Leader.Term
		}
	}
	// Until members have mounted, every put is refused, whatever its tenant holds.
	continuous := s.Capacity.Term == s.Leader.Term && s.Capacity.Value.TotalBytes > 0
	p.pressure.observe(metrics.Value.Pressure, continuous, s.Taken)
	s.Capacity = Reading[mooncake.Capacity]{Value: metrics.Value.Capacity, At: metrics.At, Term: s.Leader.Term}
	s.Writes = Reading[mooncake.Writes]{Value: metrics.Value.Writes, At: metrics.At, Term: s.Leader.Term}
}

// read asks the leader, and keeps the last value if that fails.
func read[T any](ctx context.Context, p *poller, last Reading[T], leader *Leader, get func(context.Context, string) (T, error)) Reading[T] {
	ctx, cancel := context.WithTimeout(ctx, p.pace.readTimeout)
	defer cancel()
	asked := time.Now()
	value, err := get(ctx, leader.Address)
	switch {
	case err == nil:
		return Reading[T]{Value: value, At: asked, Term: leader.Term}
	case isAbsent(err):
		return Reading[T]{Err: err}
	default:
		last.Err = err
		return last
	}
}

// isAbsent is true of an error which says that there is nothing to read, and so is no fault.
func isAbsent(err error) bool {
	return errors.Is(err, mooncake.ErrUnsupported) || errors.Is(err, mooncake.ErrLedgerOff)
}

func (s *Snapshot) fail(err error) {
	s.Segments.Err, s.Capacity.Err, s.Writes.Err, s.Quotas.Err = err, err, err, err
}

func (s *Snapshot) firstError() error {
	if s.Leader == nil {
		for _, master := range s.Masters {
			if master.Err != nil {
				return master.Err
			}
		}
		return nil
	}
	for _, err := range []error{s.Segments.Err, s.Capacity.Err, s.Quotas.Err} {
		if err != nil && !isAbsent(err) {
			return err
		}
	}
	return nil
}

// pressure remembers when each tenant's eviction and refusal counters last rose.
type pressure struct {
	counters map[string]int64
	rose     map[string]time.Time
}

func (p *pressure) observe(counters map[string]int64, continuous bool, now time.Time) {
	if !continuous {
		p.rose = nil
	}
	for tenant, count := range counters {
		if continuous && count > p.counters[tenant] {
			if p.rose == nil {
				p.rose = map[string]time.Time{}
			}
			p.rose[tenant] = now
		}
	}
	p.counters = counters
}

func (p *pressure) pressed(since time.Time) map[string]bool {
	maps.DeleteFunc(p.rose, func(_ string, at time.Time) bool { return at.Before(since) })
	if len(p.rose) == 0 {
		return nil
	}
	pressed := make(map[string]bool, len(p.rose))
	for tenant := range p.rose {
		pressed[tenant] = true
	}
	return pressed
}
