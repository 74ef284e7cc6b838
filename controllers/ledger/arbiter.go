package ledger

import (
	"cmp"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
)

// arbiter admits claims in order of seniority.
type arbiter struct {
	observation *observation
	holders     map[string]*v1alpha1.KVCachePoolBinding
	first       *v1alpha1.KVCachePoolBinding
	// owned has the tenants that are not released, by their domain and owner. kept has the domains that wait for theirs.
	owned map[[2]string]string
	kept  sets.Set[string]
}

func newArbiter(o *observation) *arbiter {
	a := &arbiter{
		observation: o, holders: make(map[string]*v1alpha1.KVCachePoolBinding, len(o.bindings)),
		owned: make(map[[2]string]string, len(o.ledger.Tenants)), kept: sets.New[string](),
	}
	for tenant, e := range o.ledger.Tenants {
		if !e.released() {
			a.owned[[2]string{tenants.Domain(tenant), string(e.Owner)}] = tenant
		}
		if e.State == kept && e.Owner != "" {
			a.kept.Insert(tenants.Domain(tenant))
		}
	}
	return a
}

// recognize finds the tenant that a Binding already has.
func (a *arbiter) recognize(c *claim) {
	o := a.observation
	if c.tenant = a.owned[[2]string{c.name(), string(c.owner)}]; c.tenant == "" && !c.leaving() {
		c.tenant = o.formerTenant(c)
	}
	// The status stands in for a record that has been lost.
	hadKeySpace := o.ledger.Sole == c.owner || o.ledger.Sole == "" && o.oneKeySpace() && c.binding.Status.Claim == v1alpha1.ClaimHeld
	c.incumbent = c.tenant != "" || hadKeySpace
}

func (a *arbiter) enter(c *claim) {
	if c.standing = a.judge(c); c.state == holds {
		a.holders[c.name()], a.first = c.binding, cmp.Or(a.first, c.binding)
	} else {
		c.tenant = ""
	}
}

// judge returns the zero standing for a claim that holds.
func (a *arbiter) judge(c *claim) (granted standing) {
	o := a.observation
	switch sole := o.ledger.Sole; {
	case c.outsider && !c.incumbent:
		return deny(reasonNamespaceNotAllowed, "%s", c.notAllowed())
	case a.first != nil && o.oneKeySpace() && !o.external() && o.backend.MultiTenancyEnabled():
		return deny(reasonLedgerPending, "A leader still runs without the tenant ledger, and %s/%s came first. "+
			"This Binding waits until that leader has been replaced; the backend's RolloutComplete condition says when.", a.first.Namespace, a.first.Name)
	case a.first != nil && o.oneKeySpace():
		return deny(reasonBackendTaken, "The backend has no tenant ledger, so it takes one Binding, and %s/%s came first. "+
			"Use a pool on another backend, or ask this one's administrator to turn multiTenancy on.", a.first.Namespace, a.first.Name)
	case o.oneKeySpace() && sole != c.owner && (sole != "" || o.disks && !c.incumbent && !o.running.DisksWereEmpty()) && !o.emptied():
		return deny(reasonKeysRemain, "The backend has no tenant ledger, and may hold another's keys. This Binding takes it once it is seen to be empty. "+
			"If that does not come, its administrator can restart the members and empty their disks, or turn multiTenancy on.")
	case o.mode() == ledgerOff:
		return granted
	}
	return a.judgeDomain(c)
}

func (a *arbiter) judgeDomain(c *claim) (granted standing) {
	switch o, rival := a.observation, a.holders[c.name()]; {
	case rival != nil:
		return deny(reasonDomainTaken, "Binding %s/%s holds domain %q on this backend. Recreate this Binding with another domain.name.", rival.Namespace, rival.Name, c.name())
	case len(a.holders) >= v1alpha1.MaxBindingsPerBackend:
		return deny(reasonLimitReached, "A backend takes at most %d Bindings. Delete one, or use another backend.", v1alpha1.MaxBindingsPerBackend)
	case c.tenant != "", c.leaving(), c.incumbent && o.mode() == ledgerUnknown:
	case o.mode() == ledgerUnknown:
		return deny(v1alpha1.ReasonWaitingForLeader, "The external store's tenants cannot be listed. The pool's administrator can read why in its QuotaLedgerAvailable condition.")
	case a.kept.Has(c.name()):
		return deny(reasonDomainReleasing, "Domain %q is kept for a Binding that a restore has yet to bring back. "+
			"Use another domain.name, or have it taken off the backend's status.ledger.kept.", c.name())
	case c.name() == v1alpha1.DefaultDomainName:
		return a.judgeDefault(c)
	}
	return granted
}

// judgeDefault judges a first claim to the domain that clients without a tenant use. It gets that tenant, unless
// another's keys will stay there. Then it gets a secret one, like any other domain.
func (a *arbiter) judgeDefault(c *claim) (granted standing) {
	o := a.observation
	e, known := o.ledger.Tenants[c.name()]
	listing, listed := o.listing()
	quota, exists := listing[c.name()]
	unused := e.Owner == "" && o.purgeable() && listed && quota.UsedBytes == 0
	switch {
	case !c.incumbent && o.hasStrays():
		return deny(reasonLedgerPending, "Pods of another Binding were injected before the tenant ledger ran, and use the default domain. This Binding takes it once they have been replaced.")
	case !known && exists && o.external():
		return deny(reasonForeignTenant, "The external store has a tenant default that the operator did not create. Recreate this Binding with a domain.name, or have that tenant deleted.")
	case !known, unused, e.Owner == c.owner && e.State != pending:
		c.wants = c.name()
	case e.State != retired && (e.Owner != "" || o.purgeable()):
		return deny(reasonDomainReleasing, "An earlier Binding's keys in the domain default have yet to be removed, which waits ten minutes if that Binding vanished. "+
			"%s Wait, or use a domain.name, which is free at once.", unfinishedWrites)
	}
	return granted
}
