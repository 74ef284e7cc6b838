package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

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

// enforce sends the serving leader the differences between its ledger and the plan.
func (p *pass) enforce(ctx context.Context) error {
	o := p.observation
	if _, listed := o.listing(); !listed {
		return nil
	}
	var changes []func() error
	for _, tenant := range p.plan.differing(o) {
		changes = append(changes, func() error {
			return p.refusal(p.admin.SetQuota(ctx, o.store.Leader.Address, tenant, p.plan.quotas[tenant]))
		})
	}
	removed := map[string]int64{}
	for _, tenant := range p.dueRemovals() {
		changes = append(changes, func() error { return p.remove(ctx, tenant, removed) })
	}
	if len(changes) == 0 {
		return nil
	}
	if err := p.cluster.confirmLeader(ctx, o.backend, o.store.Leader); err != nil {
		return err
	}
	err := p.apply(changes)
	// Also after an error, since a request that failed may have taken effect.
	p.cluster.relist(ctx)
	if p.refresh(); p.plan.next != nil {
		p.plan.next.countPurges(removed)
	}
	return errors.Join(err, p.writeRecord(ctx))
}

// apply stops at the first error that would meet the other changes too.
func (p *pass) apply(changes []func() error) (last error) {
	deadline := p.now().Add(storeBudget)
	for _, change := range changes {
		if now := p.now(); now.After(deadline) {
			p.requeueAt(now)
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
func (p *pass) refusal(err error) error {
	p.failed.store = cmp.Or(err, p.failed.store)
	return err
}

// dueRemovals returns the unwanted tenants that have not just been tried.
func (p *pass) dueRemovals() []string {
	unwanted := p.plan.unwanted(p.observation)
	if len(unwanted) > 0 {
		p.requeueAt(p.now().Add(removalRetry))
	}
	maps.DeleteFunc(p.pacing.tried, func(_ string, at time.Time) bool { return p.now().Sub(at) >= removalRetry })
	return slices.DeleteFunc(unwanted, func(tenant string) bool { return !p.pacing.tried[tenant].IsZero() || !p.observation.diskKeysKnown() })
}

// remove unregisters a tenant, first emptying it where that is safe. The leader refuses while it has any key.
func (p *pass) remove(ctx context.Context, tenant string, removed map[string]int64) error {
	o := p.observation
	keys, done, err := p.empty(ctx, tenant, leastQuota, p.admin.Purge)
	switch {
	case done, errors.Is(err, mooncake.ErrUnsupported), errors.Is(err, mooncake.ErrInvalidTenant):
		removed[tenant] = keys
	case err != nil:
		return err
	}
	if keys > 0 {
		p.cluster.announce(o.backend, eventDomainPurged, fmt.Sprintf("Removed the %d keys of tenant %s, which no Binding holds", keys, tenants.Public(tenant)))
	}
	if err = p.admin.DeleteTenant(ctx, o.store.Leader.Address, tenant); !errors.Is(err, mooncake.ErrTenantNotEmpty) && !errors.Is(err, mooncake.ErrTenantUnknown) {
		return p.refusal(err)
	}
	if p.pacing.tried == nil {
		p.pacing.tried = map[string]time.Time{}
	}
	p.pacing.tried[tenant] = p.now()
	return nil
}

// empty removes a tenant's keys, unless that could cost others theirs. A quota of zero says that the store has one key space.
func (p *pass) empty(ctx context.Context, tenant string, quota int64, remove func(context.Context, string, string) (int64, error)) (keys int64, done bool, _ error) {
	o := p.observation
	if p.purgeSafe == nil && o.purgeable() {
		safe, err := p.cluster.confirmPurge(ctx, o.backend)
		if err != nil {
			return 0, false, err
		}
		p.purgeSafe = &safe
	}
	if !o.purgeable() || !*p.purgeSafe {
		return 0, false, nil
	}
	err := p.cluster.confirmLeader(ctx, o.backend, o.store.Leader)
	// This proves, a moment before, that the master keeps tenants apart: one that does not would remove every key.
	if err == nil && quota > 0 {
		err = p.refusal(p.admin.SetQuota(ctx, o.store.Leader.Address, tenant, quota))
	}
	if err == nil {
		keys, err = remove(ctx, o.store.Leader.Address, tenant)
	}
	return keys, err == nil, err
}

// vacate empties a store with one key space, once, when another Binding waits for it.
func (p *pass) vacate(ctx context.Context) error {
	m := p.pacing
	if !slices.ContainsFunc(p.plan.claims, func(c claim) bool { return c.reason == reasonKeysRemain }) {
		m.awaitedSince, m.vacated = time.Time{}, false
		return nil
	}
	m.awaitedSince = cmp.Or(m.awaitedSince, p.now())
	if p.requeueAt(p.now().Add(flushRetry)); m.vacated || p.observation.store.Leader == nil {
		return nil
	}
	keys, done, err := p.empty(ctx, v1alpha1.DefaultDomainName, 0, p.admin.Purge)
	if m.vacated = done || errors.Is(err, mooncake.ErrUnsupported); !m.vacated {
		return err
	}
	if keys > 0 {
		p.cluster.announce(p.observation.backend, eventDomainPurged, fmt.Sprintf("Removed the last Binding's %d keys, since another waits for the store's one key space", keys))
	}
	return nil
}
