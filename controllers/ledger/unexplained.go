package ledger

import (
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// DefaultUnexplainedFor is how long a tenant without a Binding is left alone, in case that is being restored.
const DefaultUnexplainedFor = 10 * time.Minute

// settleUnexplained deals with the tenants that no Binding holds and that the operator saw nobody release.
// One found at an adoption is kept. Any other is released once it is overdue.
func (p *plan) settleUnexplained(o *observation, unpurgeable sets.Set[string]) {
	listing, _ := o.listing()
	kept := p.kept
	p.kept = sets.New[string]()
	for _, tenant := range p.unexplainedTenants(o) {
		holder, owned := p.owners[tenant]
		if kept.Has(tenant) && len(p.kept) < v1alpha1.MaxBindingsPerBackend {
			p.kept.Insert(tenant)
		} else {
			// It stays overdue until its release is on record, or the leader has dropped it.
			p.unexplained.Insert(tenant)
			if o.overdue.Has(tenant) && (!owned || p.recordRelease(o, holder.domain(tenant), unpurgeable)) {
				continue
			}
		}
		p.spared.Insert(tenant)
		mayBeOnDisk := o.disks && isDomainName(tenant)
		// Its engines may still be writing, and a smaller quota would have them evict its keys.
		if quota := listing[tenant]; quota.Registered && (p.own.Has(tenant) || mayBeOnDisk) {
			p.quotas[tenant] = quota.RequestedBytes
		} else if mayBeOnDisk && (owned || p.kept.Has(tenant)) {
			p.keepRegistered([]string{tenant})
		}
	}
	// The owner of a pending removal may still return, whereas a retired domain goes by its shape.
	maps.DeleteFunc(p.owners, func(tenant string, _ owner) bool {
		_, isRetired := p.retired[tenant]
		return isRetired && !p.claimed.Has(tenant)
	})
}

func (p *plan) unexplainedTenants(o *observation) []string {
	var tenants []string
	consider := func(tenant string) {
		_, isPending := p.pending[tenant]
		_, isRetired := p.retired[tenant]
		if !isPending && !isRetired && !p.claimed.Has(tenant) && !p.leaving.Has(tenant) {
			tenants = append(tenants, tenant)
		}
	}
	for tenant := range p.owners {
		consider(tenant)
	}
	for tenant := range p.own {
		consider(tenant)
	}
	if listing, listed := o.listing(); !listed {
		for _, tenant := range slices.Concat(o.record().Kept, o.policyTenants) {
			consider(tenant)
		}
	} else if !o.external() {
		for tenant, quota := range listing {
			if present(quota) {
				consider(tenant)
			}
		}
	}
	slices.Sort(tenants)
	return slices.Compact(tenants)
}

func isDomainName(tenant string) bool { return len(validation.IsDNS1123Label(tenant)) == 0 }

// overdue returns the tenants that have been unexplained for that long.
func (m *pacing) overdue(now time.Time, timeout time.Duration) sets.Set[string] {
	tenants := sets.New[string]()
	for tenant, since := range m.unexplainedSince {
		if now.Sub(since) >= timeout {
			tenants.Insert(tenant)
		}
	}
	return tenants
}

// timeUnexplained starts the clock of each newly unexplained tenant, and asks for a pass when one runs out.
func (p *pass) timeUnexplained() {
	since := map[string]time.Time{}
	for tenant := range p.plan.unexplained {
		if since[tenant] = p.pacing.unexplainedSince[tenant]; since[tenant].IsZero() {
			since[tenant] = p.observation.now
		}
		if due := since[tenant].Add(p.unexplainedFor); due.After(p.observation.now) {
			p.requeueAt(due)
		}
	}
	p.pacing.unexplainedSince = since
}
