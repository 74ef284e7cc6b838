package ledger

import (
	"cmp"
	"slices"

	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kvcache-operator/kvcache-operator/controllers/ledger/internal/fair"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// claimState says whether a Binding holds its domain, and if not, why.
type claimState int

const (
	holds claimState = iota
	noPool
	noBackend
	// released is a deleted Binding that only another's finalizer keeps.
	released
	domainTaken
	backendTaken
	domainReleasing
	domainRetired
	// domainAbandoned still holds the keys of a Binding that vanished without releasing it.
	domainAbandoned
	// domainStrayedInto is the default domain, while another Binding's Pods have no tenant and so use it.
	domainStrayedInto
	notAllowed
	foreignTenant
	storeUnseen
	overLimit
)

// claim is one Binding's place in its backend's ledger.
type claim struct {
	binding *v1alpha1.KVCachePoolBinding
	// pool is nil if it does not exist.
	pool  *v1alpha1.KVCachePool
	users []v1alpha1.Reference
	owner owner
	state claimState
	// incumbent is true if the record already names the Binding as its domain's owner.
	incumbent bool
	// rival holds what a domainTaken or backendTaken Binding wants.
	rival *v1alpha1.KVCachePoolBinding
	// retiredAs is the shape on record for a domainRetired Binding.
	retiredAs v1alpha1.Domain
	// unrecorded is true of a leaving Binding for which the backend's status has no room.
	unrecorded bool
	// outsider is true if the pool does not allow the Binding's namespace.
	outsider bool
	// share is zero unless the policy is Fair. divided is false if it is only the last one, carried over.
	share   fair.Share
	divided bool
}

func (c *claim) tenant() string { return c.binding.Spec.Domain.TenantID() }

func (c *claim) domain() v1alpha1.Domain {
	domain := c.binding.Spec.Domain
	domain.Name = c.tenant()
	return domain
}

// request is what to ask of the store.
func (c *claim) request() int64 { return cmp.Or(c.share.Grant, c.ceiling()) }

// ceiling is the Binding's own, within the pool's total. Admission cannot ensure that alone: the pool may
// arrive after the Binding, or shrink.
func (c *claim) ceiling() int64 {
	quota := c.binding.Spec.Quota.Ceiling
	if c.capped() {
		quota = c.pool.Spec.Quota.Total
	}
	return bytesOf(quota)
}

func (c *claim) capped() bool {
	return c.pool != nil && bytesOf(c.binding.Spec.Quota.Ceiling) > bytesOf(c.pool.Spec.Quota.Total)
}

// leaving is true once nothing but the ledger holds a deleted Binding.
func (c *claim) leaving() bool {
	return deleting(c.binding) && finalized(c.binding) && len(c.users) == 0
}

// live is true of a Binding whose quota belongs in the store. The finalizer comes first, so that
// no tenant is made whose Binding could vanish unseen.
func (c *claim) live() bool { return c.state == holds && finalized(c.binding) && !c.leaving() }

// assignDomains decides which Bindings hold their domains. The claims are in the order of the Bindings.
func assignDomains(o *observation) []claim {
	pools := make(map[string]*v1alpha1.KVCachePool, len(o.pools))
	for _, pool := range o.pools {
		pools[pool.Name] = pool
	}
	claims := make([]claim, len(o.bindings))
	var contenders []*claim
	for i, binding := range o.bindings {
		c := &claims[i]
		*c = claim{
			binding: binding, pool: pools[binding.Spec.PoolRef.Name], users: o.users[binding.UID], owner: ownerOf(binding),
		}
		c.incumbent = o.ledger.Owners[c.tenant()] == c.owner
		c.outsider = c.pool != nil && !c.pool.Spec.Allows(o.namespaces[binding.Namespace])
		switch {
		case c.pool == nil:
			c.state = noPool
		case o.backend == nil:
			c.state = noBackend
		case deleting(binding) && !finalized(binding):
			c.state = released
		default:
			contenders = append(contenders, c)
		}
	}
	if len(contenders) > 0 {
		slices.SortStableFunc(contenders, seniority)
		arbiter := newDomainArbiter(o)
		for _, c := range contenders {
			arbiter.enter(c)
		}
	}
	return claims
}

// seniority puts the older Binding first, unless the younger already holds its domain: an old
// Binding whose pool arrives late must not take over a tenant that has data. Creation times are
// whole seconds, so within one the resource version tells.
func seniority(a, b *claim) int {
	if order := cmp.Or(
		trueFirst(a.incumbent, b.incumbent),
		a.binding.CreationTimestamp.Compare(b.binding.CreationTimestamp.Time),
	); order != 0 {
		return order
	}
	version, _ := resourceversion.CompareResourceVersion(a.binding.ResourceVersion, b.binding.ResourceVersion)
	return cmp.Or(trueFirst(finalized(a.binding), finalized(b.binding)), version)
}

func trueFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}

// domainArbiter admits claims in order of seniority.
type domainArbiter struct {
	observation      *observation
	mode             mode
	holders          map[string]*v1alpha1.KVCachePoolBinding
	first            *v1alpha1.KVCachePoolBinding
	pending, retired map[string]v1alpha1.Domain
	own              sets.Set[string]
	owners           map[string]owner
}

func newDomainArbiter(o *observation) *domainArbiter {
	record := o.record()
	return &domainArbiter{
		observation: o, mode: o.mode(), holders: make(map[string]*v1alpha1.KVCachePoolBinding, len(o.bindings)),
		pending: byName(record.PendingRemovals), retired: byName(record.Retired), own: sets.New(record.Tenants...), owners: o.owners(),
	}
}

func (t *domainArbiter) enter(c *claim) {
	if c.state = t.stateOf(c); c.state != holds {
		return
	}
	t.holders[c.tenant()], t.first = c.binding, cmp.Or(t.first, c.binding)
	if t.observation.external() && t.mode == ledgerOn {
		t.own.Insert(c.tenant())
	}
}

func (t *domainArbiter) stateOf(c *claim) claimState {
	tenant := c.tenant()
	_, isPending := t.pending[tenant]
	shape, isRetired := t.retired[tenant]
	_, owned := t.owners[tenant]
	switch {
	case c.outsider && !c.incumbent:
		return notAllowed
	case t.first != nil && t.observation.oneKeySpace():
		c.rival = t.first
		return backendTaken
	case t.mode == ledgerOff:
		return holds
	case t.holders[tenant] != nil:
		c.rival = t.holders[tenant]
		return domainTaken
	case isRetired && shape != c.domain():
		c.retiredAs = shape
		return domainRetired
	case isPending && !c.incumbent:
		return domainReleasing
	case owned && !c.incumbent && !isRetired:
		return domainAbandoned
	case tenant == v1alpha1.DefaultDomainName && !c.incumbent && t.observation.hasStrays():
		return domainStrayedInto
	case len(t.holders) >= v1alpha1.MaxBindingsPerBackend:
		return overLimit
	case !t.observation.external() || t.own.Has(tenant):
		return holds
	default:
		return t.stateOnExternal(c, isRetired)
	}
}

// stateOnExternal judges a claim to a tenant that is not among the operator's own.
func (t *domainArbiter) stateOnExternal(c *claim, isRetired bool) claimState {
	_, exists := t.observation.store.Quotas.Value[c.tenant()]
	switch {
	case t.mode == ledgerUnknown && c.incumbent:
		return holds
	case t.mode == ledgerUnknown:
		return storeUnseen
	case exists && !isRetired:
		return foreignTenant
	case len(t.own) >= v1alpha1.MaxBindingsPerBackend:
		return overLimit
	default:
		return holds
	}
}

func byName(domains []v1alpha1.Domain) map[string]v1alpha1.Domain {
	named := make(map[string]v1alpha1.Domain, len(domains))
	for _, domain := range domains {
		domain.Name = domain.TenantID()
		named[domain.Name] = domain
	}
	return named
}
