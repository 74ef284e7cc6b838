package ledger

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/kvcache-operator/kvcache-operator/controllers/ledger/internal/fair"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// claimState says whether a Binding holds its domain.
type claimState int

const (
	holds claimState = iota
	denied
	// unplaced lacks its pool or its backend.
	unplaced
)

// standing is a claim's state, and why it does not hold.
type standing struct {
	state           claimState
	reason, message string
}

func deny(reason, format string, args ...any) standing {
	return standing{denied, reason, fmt.Sprintf(format, args...)}
}

// claim is one Binding's place in its backend's ledger.
type claim struct {
	binding *v1alpha1.KVCachePoolBinding
	// pool is nil if it does not exist.
	pool *v1alpha1.KVCachePool
	engines
	owner owner
	standing
	// incumbent is true if the Binding already has a tenant, or the store's one key space.
	incumbent bool
	// tenant is the Binding's, or "". wants is the bare name that it is to get, if it is to get no secret one.
	tenant, wants string
	sharing
	// unrecorded is true of a leaving Binding for which the backend's status has no room.
	unrecorded bool
	// outsider is true if the pool does not allow the Binding's namespace.
	outsider bool
	// share is zero unless the policy is Fair. divided is false if it is only the last one, carried over.
	share   fair.Share
	divided bool
}

func (c *claim) name() string { return c.binding.Spec.Domain.TenantID() }

func (c *claim) domain() v1alpha1.Domain {
	domain := c.binding.Spec.Domain
	domain.Name = c.name()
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
	arbiter := newArbiter(o)
	claims := make([]claim, len(o.bindings))
	var contenders []*claim
	for i, binding := range o.bindings {
		c := &claims[i]
		*c = claim{
			binding: binding, pool: pools[binding.Spec.PoolRef.Name], engines: o.engines[binding.UID], owner: ownerOf(binding),
		}
		c.outsider = c.pool != nil && !c.pool.Spec.Allows(o.labelsOf(binding.Namespace))
		switch {
		case c.pool == nil:
			c.standing = standing{unplaced, reasonPoolNotFound, fmt.Sprintf(
				"KVCachePool %q does not exist. Correct poolRef in a new Binding, or ask a cluster administrator to create the pool.", binding.Spec.PoolRef.Name)}
		case o.backend == nil:
			c.standing = standing{unplaced, reasonBackendNotFound, backendNotFound("", c.pool).Message}
		case deleting(binding) && !finalized(binding):
			c.standing = deny(reasonDeleting, "The domain has been released.")
		default:
			arbiter.recognize(c)
			contenders = append(contenders, c)
		}
	}
	slices.SortStableFunc(contenders, seniority)
	for _, c := range contenders {
		arbiter.enter(c)
	}
	traceSharing(o, contenders)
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
