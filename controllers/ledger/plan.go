package ledger

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

const (
	// retiredQuota is the least that keeps a tenant registered.
	retiredQuota = 1
	// diskKeysReturnWithin bounds how long a new leader takes to learn of the keys on disk.
	diskKeysReturnWithin = time.Minute
)

// plan is what one backend's ledger should be.
type plan struct {
	claims []claim
	// quotas is every tenant that should be registered, with its request in bytes.
	quotas map[string]int64
	// claimed has the tenants of all Bindings that hold one and stay.
	claimed sets.Set[string]
	// leaving has the tenants of the Bindings that are being released.
	leaving sets.Set[string]
	// Of the tenants that no Binding explains, kept wait for theirs and unexplained for their time to run
	// out. spared are those of both that are left alone for now.
	kept, unexplained, spared sets.Set[string]
	owners                    map[string]owner

	// divideAt is when the memory can be divided whether or not all members have mounted, or zero.
	divideAt time.Time

	own              sets.Set[string]
	pending, retired map[string]v1alpha1.Domain
}

// decide works out the plan. unpurgeable has the tenants whose leader turned out to lack remove_all.
func decide(o *observation, unpurgeable sets.Set[string]) *plan {
	record := o.record()
	p := &plan{
		claims: assignDomains(o), quotas: make(map[string]int64, len(o.bindings)), claimed: make(sets.Set[string], len(o.bindings)),
		own: sets.New(record.Tenants...), pending: byName(record.PendingRemovals), retired: byName(record.Retired),
		leaving: sets.New[string](), kept: sets.New(record.Kept...), unexplained: sets.New[string](), spared: sets.New[string](), owners: o.owners(),
	}
	if o.backend == nil {
		return p
	}
	if !o.running.HasLedger(o.backend) {
		p.withoutLedger(o)
		return p
	}
	if p.bind(o); o.fair() {
		p.share(o)
	}
	p.settlePending(o, unpurgeable)
	for i := range p.claims {
		if c := &p.claims[i]; c.state == holds && c.leaving() {
			c.unrecorded = !p.recordRelease(o, c.domain(), unpurgeable)
			if p.leaving.Insert(c.tenant()); !c.unrecorded {
				delete(p.owners, c.tenant())
			}
		}
	}
	p.settleUnexplained(o, unpurgeable)
	p.keepRegistered(slices.Collect(maps.Keys(p.retired)))
	p.keepRegistered(p.own.UnsortedList())
	if o.disks {
		p.keepRegistered(p.straysOnDisk(o))
	}
	return p
}

// withoutLedger records only who has the backend. The restart that turned the ledger off has emptied the memory.
func (p *plan) withoutLedger(o *observation) {
	clear(p.pending)
	clear(p.kept)
	if !o.disks {
		clear(p.owners)
	}
	for i := range p.claims {
		if c := &p.claims[i]; c.live() {
			p.owners[c.tenant()] = c.owner
		} else if c.incumbent && c.leaving() {
			delete(p.owners, c.tenant())
		}
	}
}

// bind gives each live Binding its quota, and takes its domain off the record of released ones.
func (p *plan) bind(o *observation) {
	for i := range p.claims {
		c := &p.claims[i]
		if c.state != holds || c.leaving() {
			continue
		}
		tenant := c.tenant()
		p.claimed.Insert(tenant)
		if !c.live() {
			continue
		}
		if p.owners[tenant] = c.owner; o.mode() != ledgerOn {
			continue
		}
		p.quotas[tenant] = c.request()
		delete(p.pending, tenant)
		// Until it is on record, an older Binding could still win the domain, and must meet the same shape.
		if o.onRecord(tenant, c.owner) {
			delete(p.retired, tenant)
		}
		if o.external() {
			p.own.Insert(tenant)
		}
	}
}

// settlePending forgets the removals that are done, and retires what can no longer be removed.
func (p *plan) settlePending(o *observation, unpurgeable sets.Set[string]) {
	for _, domain := range inOrder(p.pending) {
		delete(p.pending, domain.Name)
		if !p.recordRelease(o, domain, unpurgeable) {
			p.pending[domain.Name] = domain
		}
	}
}

// recordRelease puts a domain on record as retired or awaiting removal, unless the store is known not to
// have it. It returns false if the record is full.
func (p *plan) recordRelease(o *observation, domain v1alpha1.Domain, unpurgeable sets.Set[string]) bool {
	tenant := domain.Name
	listing, listed := o.listing()
	_, isRetired := p.retired[tenant]
	switch {
	case isRetired, o.external() && !p.own.Has(tenant):
	case !o.purgeable() || unpurgeable.Has(tenant):
		if !enlist(p.retired, domain) {
			p.keepRegistered([]string{tenant})
			return false
		}
	case !listed || present(listing[tenant]):
		return enlist(p.pending, domain)
	}
	p.own.Delete(tenant)
	return true
}

func enlist(domains map[string]v1alpha1.Domain, domain v1alpha1.Domain) bool {
	if _, listed := domains[domain.Name]; !listed && len(domains) >= v1alpha1.MaxBindingsPerBackend {
		return false
	}
	domains[domain.Name] = domain
	return true
}

func (p *plan) keepRegistered(tenants []string) {
	for _, tenant := range tenants {
		if _, ok := p.quotas[tenant]; !ok {
			p.quotas[tenant] = retiredQuota
		}
	}
}

// straysOnDisk returns the tenants that no Binding and no record explains. A member whose disk
// holds an unknown tenant's keys exits at start, so they stay in the policy until the leader has
// agreed to delete them.
func (p *plan) straysOnDisk(o *observation) []string {
	tenants := o.policyTenants
	if listing, listed := o.listing(); listed {
		tenants = slices.Collect(maps.Keys(listing))
	}
	var strays []string
	for _, tenant := range tenants {
		if _, known := p.quotas[tenant]; !known && isDomainName(tenant) {
			strays = append(strays, tenant)
		}
	}
	slices.Sort(strays)
	return strays[:min(len(strays), v1alpha1.MaxBindingsPerBackend)]
}

// record returns the backend's status.ledger.
func (p *plan) record() *v1alpha1.LedgerStatus {
	if len(p.own)+len(p.pending)+len(p.retired)+len(p.kept) == 0 {
		return nil
	}
	return &v1alpha1.LedgerStatus{Tenants: sets.List(p.own), PendingRemovals: inOrder(p.pending), Retired: inOrder(p.retired), Kept: sets.List(p.kept)}
}

func inOrder(domains map[string]v1alpha1.Domain) []v1alpha1.Domain {
	var ordered []v1alpha1.Domain
	for _, name := range slices.Sorted(maps.Keys(domains)) {
		ordered = append(ordered, domains[name])
	}
	return ordered
}

// differing returns the tenants whose request on the leader is not the planned one. ready may be
// sent now. unowned must first be on record with their owner, and on an external store as the operator's own.
func (p *plan) differing(o *observation) (ready, unowned []string) {
	listing, listed := o.listing()
	if !listed {
		return nil, nil
	}
	record := o.record()
	own, retired := sets.New(record.Tenants...), byName(record.Retired)
	for tenant, bytes := range p.quotas {
		_, isRetired := retired[tenant]
		switch quota := listing[tenant]; {
		case quota.Registered && quota.RequestedBytes == bytes:
		case o.external() && !own.Has(tenant) && !isRetired, !o.onRecord(tenant, p.owners[tenant]):
			unowned = append(unowned, tenant)
		default:
			ready = append(ready, tenant)
		}
	}
	// Lower grants go first, so that the sum stays within the memory on the way.
	lowers := func(tenant string) bool { return p.quotas[tenant] < listing[tenant].RequestedBytes }
	slices.SortFunc(ready, func(a, b string) int { return cmp.Or(trueFirst(lowers(a), lowers(b)), cmp.Compare(a, b)) })
	return ready, unowned
}

// unwanted returns the tenants that a managed leader should drop.
func (p *plan) unwanted(o *observation) []string {
	listing, listed := o.listing()
	if !listed || o.external() {
		return nil
	}
	spared := p.spared.Clone()
	for i := range p.claims {
		if c := &p.claims[i]; c.unrecorded && o.disks {
			spared.Insert(c.tenant())
		}
	}
	var tenants []string
	for tenant, quota := range listing {
		if _, isRetired := p.retired[tenant]; present(quota) && !isRetired && !p.claimed.Has(tenant) && !spared.Has(tenant) {
			tenants = append(tenants, tenant)
		}
	}
	slices.Sort(tenants)
	return tenants
}

// diskKeysKnown is false while a leader could take a tenant for empty because the members have
// yet to tell it what their disks hold.
func diskKeysKnown(o *observation) bool {
	groups := o.backend.Status.Groups
	allMounted := len(groups) > 0 && !slices.ContainsFunc(groups, func(g v1alpha1.GroupStatus) bool { return g.Desired == 0 || g.Mounted < g.Desired })
	return !o.disks || o.now.Sub(o.store.Leader.Since) >= diskKeysReturnWithin && o.store.Segments.Fresh() && allMounted
}
