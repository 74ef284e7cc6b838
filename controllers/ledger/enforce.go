package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
)

// storeBudget is how long one pass goes on changing a store, after which other backends get the worker.
const storeBudget = 2 * time.Second

// admin changes a master's ledger.
type admin interface {
	SetQuota(ctx context.Context, address, tenant string, bytes int64) error
	DeleteTenant(ctx context.Context, address, tenant string) error
	Purge(ctx context.Context, address, tenant string) (removed int64, _ error)
	RemoveUnread(ctx context.Context, address, tenant string) (removed int64, _ error)
}

// enforcer sends one pass's changes to the serving leader.
type enforcer struct {
	*pass
	address string
	// confirmed is nil until the first purge asks for the live read, which the rest share.
	confirmed *confirmation
	// removed counts the keys of each tenant that has been purged.
	removed map[string]int64
}

type confirmation struct {
	safe    bool
	claimed sets.Set[string]
}

// enforce sends the serving leader the differences between its ledger and the plan.
func (p *pass) enforce(ctx context.Context) error {
	if _, listed := p.observation.listing(); !listed {
		return nil
	}
	e := &enforcer{pass: p, address: p.observation.store.Leader.Address, removed: map[string]int64{}}
	var changes []func() error
	for _, tenant := range p.plan.differing(p.observation) {
		changes = append(changes, func() error { return e.refusal(p.admin.SetQuota(ctx, e.address, tenant, p.plan.quotas[tenant])) })
	}
	for _, tenant := range p.dueRemovals() {
		changes = append(changes, func() error { return e.remove(ctx, tenant) })
	}
	if len(changes) == 0 {
		return nil
	}
	if err := p.cluster.confirmLeader(ctx, p.observation.backend, p.observation.store.Leader); err != nil {
		return err
	}
	err := e.apply(changes)
	// Also after an error, since a request that failed may have taken effect.
	p.cluster.relist(ctx)
	p.refresh()
	if len(e.removed) > 0 && p.plan.next != nil {
		p.plan.next.countPurges(e.removed)
	}
	return errors.Join(err, p.writeRecord(ctx))
}

// vacate empties a store with one key space, once, when another Binding waits for it.
func (p *pass) vacate(ctx context.Context) error {
	o, m := p.observation, p.pacing
	if !slices.ContainsFunc(p.plan.claims, func(c claim) bool { return c.state == keysRemain }) {
		m.awaitedSince, m.vacated = time.Time{}, false
		return nil
	}
	m.awaitedSince = cmp.Or(m.awaitedSince, p.now())
	if p.requeueAt(p.now().Add(flushRetry)); m.vacated || !o.purgeable() || o.store.Leader == nil {
		return nil
	}
	safe, _, err := p.cluster.confirmPurge(ctx, o.backend)
	if !safe || err != nil {
		return err
	}
	if err := p.cluster.confirmLeader(ctx, o.backend, o.store.Leader); err != nil {
		return err
	}
	removed, err := p.admin.Purge(ctx, o.store.Leader.Address, v1alpha1.DefaultDomainName)
	if m.vacated = err == nil || errors.Is(err, mooncake.ErrUnsupported); !m.vacated {
		return err
	}
	if removed > 0 {
		p.cluster.announce(o.backend, eventDomainPurged, fmt.Sprintf("Removed the last Binding's %d keys, since the store has one key space and another waits for it", removed))
	}
	return nil
}

// apply stops at the first error that would meet the other changes too.
func (e *enforcer) apply(changes []func() error) error {
	deadline := e.now().Add(storeBudget)
	var last error
	for _, change := range changes {
		if now := e.now(); now.After(deadline) {
			e.requeueAt(now)
			break
		}
		if err := change(); errors.Is(err, mooncake.ErrRefused) {
			last = err
		} else if err != nil {
			return err
		}
	}
	return last
}

// refusal keeps an error of the store's for the status.
func (e *enforcer) refusal(err error) error {
	if err != nil {
		e.failed.store = err
	}
	return err
}

func (p *pass) dueRemovals() []string {
	unwanted := p.plan.unwanted(p.observation)
	p.pacing.keepRemovals(p.observation.store.Leader.Term, unwanted)
	if len(unwanted) > 0 && !p.observation.diskKeysKnown() {
		p.requeueAt(p.now().Add(diskKeysReturnWithin / 4))
		return nil
	}
	var due []string
	for _, tenant := range unwanted {
		if retry := p.pacing.removals[tenant]; retry.at.After(p.now()) {
			p.requeueAt(retry.at)
		} else {
			due = append(due, tenant)
		}
	}
	return due
}

// remove unregisters a tenant, first emptying it if it has keys and that is safe. One that stays
// is tried again later, with growing delays.
func (e *enforcer) remove(ctx context.Context, tenant string) (err error) {
	gone := false
	// The leader calls a tenant without a quota unknown, whatever keys it has.
	if listing, _ := e.observation.listing(); listing[tenant].Registered {
		gone, err = e.unregister(ctx, tenant)
	}
	if !gone && err == nil {
		gone, err = e.emptyAndUnregister(ctx, tenant)
	}
	if !gone && err == nil {
		e.requeueAt(e.pacing.postpone(tenant, e.now()))
	}
	return err
}

func (e *enforcer) unregister(ctx context.Context, tenant string) (gone bool, err error) {
	switch err := e.admin.DeleteTenant(ctx, e.address, tenant); {
	case err == nil, errors.Is(err, mooncake.ErrTenantUnknown):
		return true, nil
	case errors.Is(err, mooncake.ErrTenantNotEmpty):
		return false, nil
	default:
		return false, e.refusal(err)
	}
}

func (e *enforcer) emptyAndUnregister(ctx context.Context, tenant string) (gone bool, err error) {
	if !e.observation.purgeable() {
		return false, nil
	}
	if e.confirmed == nil {
		safe, claimed, err := e.cluster.confirmPurge(ctx, e.observation.backend)
		if err != nil {
			return false, err
		}
		e.confirmed = &confirmation{safe: safe, claimed: claimed}
	}
	if !e.confirmed.safe || e.confirmed.claimed.Has(tenants.Public(tenant)) {
		return false, nil
	}
	if err := e.cluster.confirmLeader(ctx, e.observation.backend, e.observation.store.Leader); err != nil {
		return false, err
	}
	// This stops new writes. It also proves, a moment before the purge, that this master keeps
	// tenants apart: one that does not would remove every key.
	if err := e.admin.SetQuota(ctx, e.address, tenant, leastQuota); err != nil {
		return false, e.refusal(err)
	}
	removed, err := e.admin.Purge(ctx, e.address, tenant)
	switch {
	case errors.Is(err, mooncake.ErrUnsupported), errors.Is(err, mooncake.ErrInvalidTenant):
		e.unpurgeable.Insert(tenant)
		return false, nil
	case err != nil:
		return false, e.refusal(err)
	}
	if e.removed[tenant] = removed; removed > 0 {
		e.cluster.announce(e.observation.backend, eventDomainPurged, fmt.Sprintf("Removed the %d keys of tenant %s, which no Binding holds", removed, tenants.Public(tenant)))
	}
	return e.unregister(ctx, tenant)
}
