// Package ledger makes each backend's store enforce its Bindings' ceilings, releases the domains
// of deleted Bindings, and writes the status of pools and Bindings.
//
// The unit of work is a backend with all its pools and their Bindings. Kubernetes objects are the
// truth; what they cannot tell is in the backend's status.ledger, and in a ConfigMap that outlives that.
package ledger

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/controllers/children"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers/store"
	"github.com/kvcache-operator/kvcache-operator/render"
)

const (
	// batch bounds each kind of write in one pass, so that a new leader never waits long for its quotas.
	batch = 256
	// parallelWrites is how many of a pass's requests the API server has at once.
	parallelWrites = 8
)

// cluster is a pass's way to its own backend's Kubernetes objects and store listing.
type cluster interface {
	// observe reads the caches, which show every write below once it has returned.
	observe() *world
	// relist has the leader's ledger listed anew.
	relist(ctx context.Context)
	// confirmLeader fails unless the API server itself says that this is the backend's own leader, at this address.
	confirmLeader(ctx context.Context, backend *v1alpha1.KVCacheBackend, leader *store.Leader) error
	// confirmPurge reads from the API server itself whether remove_all is safe, and for which tenants it is not.
	confirmPurge(ctx context.Context, backend *v1alpha1.KVCacheBackend) (safe bool, claimed sets.Set[string], err error)

	setFinalizer(ctx context.Context, object render.Object, present bool) error
	writePolicy(ctx context.Context, backend *v1alpha1.KVCacheBackend, quotas map[string]int64) error
	writeBackend(ctx context.Context, backend *v1alpha1.KVCacheBackend, status v1alpha1.BackendStatus) error
	saveRecord(ctx context.Context, backend *v1alpha1.KVCacheBackend, record savedRecord) error
	writePool(ctx context.Context, pool *v1alpha1.KVCachePool, status v1alpha1.PoolStatus) error
	writeBinding(ctx context.Context, binding *v1alpha1.KVCachePoolBinding, status v1alpha1.BindingStatus) error
	announce(backend *v1alpha1.KVCacheBackend, reason, message string)
}

// pass is one round of work on one backend.
type pass struct {
	cluster cluster
	admin   admin
	memory  *memory
	now     func() time.Time
	// unexplainedFor is how long a tenant without a Binding is left alone.
	unexplainedFor time.Duration

	world       *world
	plan        *plan
	unpurgeable sets.Set[string]
	failed      faults
	// unsaved is true once the record's ConfigMap has been refused.
	unsaved bool
	// again is when to come back without an event, or zero.
	again time.Time
}

// run goes on past a failed step wherever the later ones do not depend on it.
func (p *pass) run(ctx context.Context) error {
	p.look()
	// What an adoption has found must be on record before the policy, which shows it, is rewritten.
	if w := p.world; w.backend != nil && !w.backend.Status.LedgerSaved && (w.adopting || w.saved != nil) {
		if err := p.writeRecord(ctx); err != nil {
			return err
		}
		p.look()
	}
	return errors.Join(
		p.hold(ctx),
		p.ownNewTenants(ctx),
		p.enforce(ctx),
		p.writePolicy(ctx),
		p.flush(ctx),
		p.release(ctx),
		p.report(ctx),
	)
}

func (p *pass) look() {
	p.world = p.cluster.observe()
	p.world.unsaved, p.world.overdue = p.unsaved, p.memory.overdue(p.world.now, p.unexplainedFor)
	p.plan = decide(p.world, p.unpurgeable)
	p.timeUnexplained()
	if !p.plan.divideAt.IsZero() {
		p.comeBack(p.plan.divideAt)
	}
	for _, at := range p.world.usersChange {
		p.comeBack(at)
	}
}

func (p *pass) comeBack(at time.Time) {
	if p.again.IsZero() || at.Before(p.again) {
		p.again = at
	}
}

// hold puts the finalizer on pools, and on the Bindings that are to get a tenant.
func (p *pass) hold(ctx context.Context) error {
	var writes []func() error
	add := func(object render.Object) {
		if !finalized(object) && !deleting(object) {
			writes = append(writes, func() error { return p.cluster.setFinalizer(ctx, object, true) })
		}
	}
	for _, pool := range p.world.pools {
		add(pool)
	}
	for i := range p.plan.claims {
		if c := &p.plan.claims[i]; c.standing == holds {
			add(c.binding)
		}
	}
	if len(writes) == 0 {
		return nil
	}
	defer p.look()
	return p.send(writes)
}

// ownNewTenants records the tenants that are about to be made. On an external store it first takes
// a last look, to see that nobody else has made them.
func (p *pass) ownNewTenants(ctx context.Context) error {
	if _, unowned := p.plan.differing(p.world); len(unowned) == 0 {
		return nil
	}
	if p.world.external() {
		p.cluster.relist(ctx)
		p.look()
	}
	defer p.look()
	return p.writeRecord(ctx)
}

func (p *pass) writePolicy(ctx context.Context) error {
	if w := p.world; w.backend == nil || w.external() || !w.backend.MultiTenancyEnabled() {
		return nil
	}
	err := p.cluster.writePolicy(ctx, p.world.backend, p.plan.quotas)
	if children.Fault(err) != "" {
		p.failed.policy = err
	}
	return err
}

// writeRecord writes the status, and then the ConfigMap. So a ConfigMap beside a status that does not
// know of it proves that the status was lost.
func (p *pass) writeRecord(ctx context.Context) error {
	w := p.world
	if w.backend == nil {
		return nil
	}
	status := v1alpha1.BackendStatus{Ledger: p.plan.record()}
	worthSaving := status.Ledger != nil || len(p.plan.owners) > 0 || w.saved != nil
	status.LedgerSaved = worthSaving || w.adopting || w.backend.Status.LedgerSaved
	for _, pool := range w.pools[:min(len(w.pools), v1alpha1.MaxUsedBy)] {
		status.UsedBy = append(status.UsedBy, v1alpha1.Reference{Kind: v1alpha1.KindPool, Name: pool.Name})
	}
	if err := p.cluster.writeBackend(ctx, w.backend, status); err != nil {
		return err
	}
	p.announceRecord()

	record := savedRecord{Store: storeOf(w.backend), Ledger: ptr.Deref(status.Ledger, v1alpha1.LedgerStatus{}), Owners: p.plan.owners}
	if !worthSaving || p.unsaved || w.saved != nil && w.saved.equal(record) {
		return nil
	}
	err := p.cluster.saveRecord(ctx, w.backend, record)
	// Engines matter more than the record, so they get their quotas without it.
	if p.unsaved = errors.Is(err, errRecordRefused); p.unsaved {
		p.comeBack(p.now().Add(time.Minute))
		return nil
	}
	return err
}

func (p *pass) announceRecord() {
	backend, retired := p.world.backend, byName(p.world.record().Retired)
	for tenant := range p.plan.retired {
		if _, known := retired[tenant]; !known {
			p.cluster.announce(backend, eventDomainRetired, "Domain "+tenant+" stays registered at one byte, since its keys cannot be removed safely")
		}
	}
	if count := len(p.plan.kept); count > 0 && !backend.Status.LedgerSaved {
		p.cluster.announce(backend, eventDomainsKept, fmt.Sprintf(
			"Adopted a store in which %d domains have no Binding; status.ledger.kept lists them, and they keep their keys until theirs return", count))
	}
}

// release lets deleted Bindings go, once what is left of them is on record, and then their deleted pools.
func (p *pass) release(ctx context.Context) error {
	if err := p.writeRecord(ctx); err != nil {
		return err
	}
	var writes []func() error
	drop := func(object render.Object) {
		writes = append(writes, func() error { return p.cluster.setFinalizer(ctx, object, false) })
	}
	used := sets.New[string]()
	for i := range p.plan.claims {
		c := &p.plan.claims[i]
		used.Insert(c.binding.Spec.PoolRef.Name)
		if c.leaving() && !c.unrecorded {
			drop(c.binding)
		}
	}
	for _, pool := range p.world.pools {
		if deleting(pool) && finalized(pool) && !used.Has(pool.Name) {
			drop(pool)
		}
	}
	if len(writes) == 0 {
		return nil
	}
	defer p.look()
	return p.send(writes)
}

// send makes one batch of the writes, and leaves the rest to the next pass.
func (p *pass) send(writes []func() error) error {
	if len(writes) > batch {
		writes = writes[:batch]
		p.comeBack(p.now())
	}
	var group errgroup.Group
	group.SetLimit(parallelWrites)
	for _, write := range writes {
		group.Go(func() (err error) {
			defer func() {
				if cause := recover(); cause != nil {
					err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
				}
			}()
			if err := write(); !apierrors.IsNotFound(err) {
				return err
			}
			return nil
		})
	}
	return group.Wait()
}
