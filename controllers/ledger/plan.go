package ledger

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kvcache-operator/kvcache-operator/render/tenants"
)

// leastQuota keeps a tenant registered, and lets nothing be written.
const leastQuota = 1

// plan is what one backend's ledger should be.
type plan struct {
	claims []claim
	// next is nil without a backend.
	next *revision
	// quotas is every tenant that should be registered, with its request in bytes.
	quotas map[string]int64
	// claimed has the tenants of all Bindings that hold one and stay.
	claimed sets.Set[string]
	// divideAt is when the memory can be divided whether or not all members have mounted, or zero.
	divideAt time.Time
}

func decide(o *observation) *plan {
	p := &plan{claims: assignDomains(o), quotas: make(map[string]int64, len(o.bindings)), claimed: make(sets.Set[string], len(o.bindings))}
	if o.backend == nil {
		return p
	}
	if p.next = revise(o, p.claims); o.mode() == ledgerOff {
		return p
	}
	for i := range p.claims {
		if c := &p.claims[i]; c.live() && c.tenant != "" {
			p.claimed.Insert(c.tenant)
			p.quotas[c.tenant] = c.request()
		}
	}
	if o.fair() {
		p.share(o)
	}
	listing, _ := o.listing()
	for tenant, e := range o.ledger.Tenants {
		// A member whose disk holds an unknown tenant's keys exits at start.
		mayBeOnDisk := o.disks && tenants.WellFormed(tenant)
		switch {
		case p.claimed.Has(tenant):
		case !e.released() && (e != entry{} || mayBeOnDisk):
			// Its engines may still be writing, and a smaller quota would have them evict its keys.
			p.quotas[tenant] = max(listing[tenant].RequestedBytes, leastQuota)
		case e.State == retired, mayBeOnDisk:
			p.quotas[tenant] = leastQuota
		}
	}
	return p
}

// differing returns the tenants whose request on the leader is not the planned one.
func (p *plan) differing(o *observation) (differing []string) {
	listing, _ := o.listing()
	for tenant, bytes := range p.quotas {
		_, stays := p.next.Tenants[tenant]
		if quota := listing[tenant]; stays && (!quota.Registered || quota.RequestedBytes != bytes) {
			differing = append(differing, tenant)
		}
	}
	// Lower grants go first, so that the sum stays within the memory on the way.
	lowers := func(tenant string) bool { return p.quotas[tenant] < listing[tenant].RequestedBytes }
	slices.SortFunc(differing, func(a, b string) int { return cmp.Or(trueFirst(lowers(a), lowers(b)), cmp.Compare(a, b)) })
	return differing
}

// unwanted returns the tenants that a managed leader should drop.
func (p *plan) unwanted(o *observation) (unwanted []string) {
	listing, _ := o.listing()
	for tenant, e := range o.ledger.Tenants {
		if (e.State == pending || e.State == purged) && p.next.Tenants[tenant] == e && present(listing[tenant]) && !o.external() {
			unwanted = append(unwanted, tenant)
		}
	}
	slices.Sort(unwanted)
	return unwanted
}
