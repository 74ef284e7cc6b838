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
	if c.state = a.stateOf(c); c.state == holds {
		a.holders[c.name()], a.first = c.binding, cmp.Or(a.first, c.binding)
	} else {
		c.tenant = ""
	}
}

func (a *arbiter) stateOf(c *claim) claimState {
	o := a.observation
	switch sole := o.ledger.Sole; {
	case c.outsider && !c.incumbent:
		return notAllowed
	case a.first != nil && o.oneKeySpace():
		c.rival = a.first
		return backendTaken
	case o.oneKeySpace() && sole != c.owner && (sole != "" || o.disks && !c.incumbent && !o.running.DisksWereEmpty()) && !o.emptied():
		return keysRemain
	case o.mode() == ledgerOff:
		return holds
	case a.holders[c.name()] != nil:
		c.rival = a.holders[c.name()]
		return domainTaken
	case len(a.holders) >= v1alpha1.MaxBindingsPerBackend:
		return overLimit
	case c.tenant != "", c.leaving(), c.incumbent && o.mode() == ledgerUnknown:
		return holds
	case o.mode() == ledgerUnknown:
		return storeUnseen
	case a.kept.Has(c.name()):
		return domainKept
	case c.name() == v1alpha1.DefaultDomainName:
		return a.stateOfDefault(c)
	}
	return holds
}

// stateOfDefault judges a first claim to the domain that clients without a tenant use. It gets that tenant, unless
// another's keys will stay there. Then it gets a secret one, like any other domain.
func (a *arbiter) stateOfDefault(c *claim) claimState {
	o := a.observation
	e, known := o.ledger.Tenants[c.name()]
	listing, listed := o.listing()
	quota, exists := listing[c.name()]
	unused := e.Owner == "" && o.purgeable() && listed && quota.UsedBytes == 0
	switch {
	case !c.incumbent && o.hasStrays():
		return domainStrayedInto
	case !known && exists && o.external():
		return foreignTenant
	case !known, unused, e.Owner == c.owner && e.State != pending:
		c.wants = c.name()
	case e.State != retired && (e.Owner != "" || o.purgeable()):
		return domainReleasing
	}
	return holds
}
