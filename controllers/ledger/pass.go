// Package ledger makes each backend's store enforce its Bindings' ceilings, releases the domains
// of deleted Bindings, and writes the status of pools and Bindings.
//
// The unit of work is a backend with all its pools and their Bindings. The Bindings say what is
// wanted, and the ConfigMap <backend>-ledger who holds each domain.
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

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/children"
	"github.com/kvcache-operator/kvcache-operator/controllers/store"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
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
	observe() *observation
	// relist has the leader's ledger listed anew.
	relist(ctx context.Context)
	// confirmLeader fails unless the API server itself says that this is the backend's own leader, at this address.
	confirmLeader(ctx context.Context, backend *v1alpha1.KVCacheBackend, leader *store.Leader) error
	// confirmBackend fails unless the API server itself says that the backend is still there, and keeps its store.
	confirmBackend(ctx context.Context, backend *v1alpha1.KVCacheBackend) error
	// confirmPurge reads from the API server itself whether remove_all is safe.
	confirmPurge(ctx context.Context, backend *v1alpha1.KVCacheBackend) (safe bool, err error)

	setFinalizer(ctx context.Context, object base.Object, present bool) error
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
	pacing  *pacing
	now     func() time.Time
	// unexplainedFor is how long a tenant without a Binding is left alone.
	unexplainedFor time.Duration

	observation *observation
	plan        *plan
	// purgeSafe is confirmPurge's answer, which the purges of a pass share.
	purgeSafe *bool
	failed    faults
	// refused is true once the record's ConfigMap has been refused in this pass.
	refused bool
	// again is when to come back without an event, or zero.
	again time.Time
}

// run goes on past a failed step wherever the later ones do not depend on it.
func (p *pass) run(ctx context.Context) error {
	p.refresh()
	held := p.hold(ctx)
	saved := p.writeRecord(ctx)
	// What an adoption has found must be on record before the policy, which shows it, is rewritten.
	if saved != nil && p.observation.found {
		return saved
	}
	return errors.Join(held, saved, p.flush(ctx), p.enforce(ctx), p.vacate(ctx), p.writePolicy(ctx), p.removeFinalizers(ctx), p.report(ctx))
}

func (p *pass) refresh() {
	o := p.cluster.observe()
	if p.observation = o; o.backend != nil {
		// The last record stands in for one that the API server refuses or has lost.
		if last := p.pacing.last; last != nil && last.Backend == o.backend.UID && (o.saved == nil || p.pacing.unsaved) {
			o.saved, p.pacing.unsaved = last, true
		}
		o.ledger, o.found = o.recall()
	}
	o.overdue, o.awaitedSince, o.renewals = p.pacing.overdue(o.now, p.unexplainedFor), p.pacing.awaitedSince, p.pacing.renewals()
	if p.plan = decide(o); o.backend != nil {
		p.pacing.timeUnexplained(p.plan.next.unexplained, o.now)
	}
	for _, since := range p.pacing.unexplainedSince {
		if due := since.Add(p.unexplainedFor); due.After(o.now) {
			p.requeueAt(due)
		}
	}
	if !p.plan.divideAt.IsZero() {
		p.requeueAt(p.plan.divideAt)
	}
	for _, at := range o.usersChange {
		p.requeueAt(at)
	}
}

func (p *pass) requeueAt(at time.Time) {
	if p.again.IsZero() || at.Before(p.again) {
		p.again = at
	}
}

// hold puts the finalizer on pools, and on the Bindings that are to get a tenant.
func (p *pass) hold(ctx context.Context) error {
	var writes []func() error
	add := func(object base.Object) {
		if !finalized(object) && !deleting(object) {
			writes = append(writes, func() error { return p.cluster.setFinalizer(ctx, object, true) })
		}
	}
	for _, pool := range p.observation.pools {
		add(pool)
	}
	for i := range p.plan.claims {
		if c := &p.plan.claims[i]; c.state == holds {
			add(c.binding)
		}
	}
	if len(writes) == 0 {
		return nil
	}
	defer p.refresh()
	return p.send(writes)
}

func (p *pass) writePolicy(ctx context.Context) error {
	if o := p.observation; o.backend == nil || o.external() || !o.backend.MultiTenancyEnabled() && !o.running.HasLedger(o.backend) {
		return nil
	}
	err := p.cluster.writePolicy(ctx, p.observation.backend, p.plan.quotas)
	if children.Fault(err) != "" {
		p.failed.policy = err
	}
	return err
}

// removeFinalizers lets deleted Bindings go, once what is left of them is on record, and then their deleted pools.
func (p *pass) removeFinalizers(ctx context.Context) error {
	if err := p.writeRecord(ctx); err != nil {
		return err
	}
	if err := p.showRecord(ctx); err != nil {
		return err
	}
	var writes []func() error
	drop := func(object base.Object) {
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
	for _, pool := range p.observation.pools {
		if deleting(pool) && finalized(pool) && !used.Has(pool.Name) {
			drop(pool)
		}
	}
	if len(writes) == 0 {
		return nil
	}
	defer p.refresh()
	return p.send(writes)
}

// send makes one batch of the writes, and leaves the rest to the next pass.
func (p *pass) send(writes []func() error) error {
	if len(writes) > batch {
		writes = writes[:batch]
		p.requeueAt(p.now())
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
