package ledger

import (
	"cmp"
	"slices"
	"time"

	"github.com/kvcache-operator/kvcache-operator/controllers/ledger/internal/fair"
	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
)

const (
	// watermarkPercent is how full the store may get before it evicts any tenant's keys.
	watermarkPercent = 90
	// keptPercent is how much of its grant a tenant holds after an early eviction, so its usage needs a grant that much larger.
	keptPercent = 85
	// remountTimeout is how long a new leader's members get to mount before its memory is divided without them.
	remountTimeout = 30 * time.Second
	// firstShare is a new Binding's grant while the memory cannot be divided.
	firstShare = 1 << 20
)

func (o *observation) fair() bool {
	return o.backend != nil && o.backend.DividesFairly() && o.mode() != ledgerOff
}

// divisible returns the memory to divide. It is false while usage is unknown, or members may still be mounting.
func (p *plan) divisible(o *observation, domains int) (int64, bool) {
	listing, listed := o.listing()
	if !listed || !o.store.Capacity.Fresh() || o.store.Capacity.Value.TotalBytes == 0 {
		return 0, false
	}
	desired := 0
	for _, group := range o.backend.Status.Groups {
		desired += int(group.Desired)
	}
	moreMayMount := o.external() || len(o.store.Segments.Value) < desired
	if settled := o.store.Leader.Since.Add(remountTimeout); o.now.Before(settled) && moreMayMount {
		p.divideAt = settled
		return 0, false
	}
	memory := o.store.Capacity.Value.TotalBytes
	switch {
	// Early eviction already keeps each tenant that far below its grant.
	case o.store.Capacity.Value.EvictsEarly:
		// The oldest keys then go before a leaving member's have to fit.
		for _, segment := range o.store.Segments.Value {
			if segment.Status != mooncake.SegmentOK && segment.SizeBytes < memory {
				memory -= segment.SizeBytes
			}
		}
	// At its grant such a tenant loses keys of any age, and at the watermark its oldest. Alone, it has nobody to spare.
	case domains > 1 || o.external():
		memory = memory / 100 * watermarkPercent
	}
	// The store counts other tenants' requests too, and would shrink every grant for them.
	var others int64
	for tenant, quota := range listing {
		if !p.claimed.Has(tenant) {
			others = plus(others, quota.RequestedBytes)
		}
	}
	return max(memory-others, memory/10), true
}

// share replaces each live Binding's quota with its fair share.
func (p *plan) share(o *observation) {
	var live []*claim
	for i := range p.claims {
		if c := &p.claims[i]; c.live() && c.tenant != "" {
			live = append(live, c)
		}
	}
	memory, known := p.divisible(o, len(live))
	if known {
		divide(o, memory, live)
	}
	for _, c := range live {
		if !known {
			c.share.Grant = c.lastShare()
		}
		p.quotas[c.tenant] = c.share.Grant
	}
}

func divide(o *observation, memory int64, live []*claim) {
	slices.SortStableFunc(live, func(a, b *claim) int {
		return cmp.Or(a.binding.CreationTimestamp.Compare(b.binding.CreationTimestamp.Time), cmp.Compare(a.name(), b.name()))
	})
	listing, _ := o.listing()
	claims := make([]fair.Claim, len(live))
	for i, c := range live {
		quota := listing[c.tenant]
		usage := min(quota.UsedBytes, memory)
		if o.store.Capacity.Value.EvictsEarly {
			usage = min(plus(usage, usage/keptPercent*(100-keptPercent)), memory)
		}
		claims[i] = fair.Claim{
			Pool: c.pool.Name, Namespace: c.binding.Namespace, PoolTotal: bytesOf(c.pool.Spec.Quota.Total),
			Ceiling: c.ceiling(), Guaranteed: c.guaranteed(),
			Usage: usage, Pressed: o.store.Pressed[c.tenant], Grant: quota.RequestedBytes,
		}
	}
	for i, share := range fair.Divide(memory, claims) {
		live[i].share, live[i].divided = share, true
	}
}

func (c *claim) guaranteed() int64 {
	if guaranteed := c.binding.Spec.Quota.Guaranteed; guaranteed != nil {
		return bytesOf(*guaranteed)
	}
	return 0
}

func (c *claim) lastShare() int64 {
	if last := c.binding.Status.RequestedQuota; last != nil {
		return min(bytesOf(*last), c.ceiling())
	}
	return min(firstShare, c.ceiling())
}
