package ledger

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/ledger/internal/fair"
	"github.com/kvcache-operator/kvcache-operator/controllers/status"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

const (
	// watermarkPercent is how full the store may get before it evicts any tenant's keys.
	watermarkPercent = 90
	// mountPatience is how long a new leader's members get to mount before its memory is divided without them.
	mountPatience = 30 * time.Second
	// firstShare is a new Binding's grant while the memory cannot be divided.
	firstShare = 1 << 20
)

func (w *world) fair() bool {
	return w.backend != nil && w.backend.Spec.QuotaPolicy == v1alpha1.QuotaFair && w.mode() != ledgerOff
}

// divisible returns the memory to divide. It is false while usage is unknown, or members may still be mounting.
func (p *plan) divisible(w *world) (int64, bool) {
	listing, listed := w.listing()
	if !listed || !w.store.Capacity.Fresh() || w.store.Capacity.Value.TotalBytes == 0 {
		return 0, false
	}
	desired := 0
	for _, group := range w.backend.Status.Groups {
		desired += int(group.Desired)
	}
	if settled := w.store.Leader.Since.Add(mountPatience); w.now.Before(settled) && (w.external() || len(w.store.Segments.Value) < desired) {
		p.divideAt = settled
		return 0, false
	}
	memory := w.store.Capacity.Value.TotalBytes / 100 * watermarkPercent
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
func (p *plan) share(w *world) {
	var live []*claim
	for i := range p.claims {
		if c := &p.claims[i]; c.live() {
			live = append(live, c)
		}
	}
	memory, known := p.divisible(w)
	if known {
		divide(w, memory, live)
	}
	for _, c := range live {
		if !known {
			c.share.Grant = c.lastShare()
		}
		if _, planned := p.quotas[c.tenant()]; planned {
			p.quotas[c.tenant()] = c.share.Grant
		}
	}
}

func divide(w *world, memory int64, live []*claim) {
	slices.SortStableFunc(live, func(a, b *claim) int {
		return cmp.Or(a.binding.CreationTimestamp.Compare(b.binding.CreationTimestamp.Time), cmp.Compare(a.tenant(), b.tenant()))
	})
	listing, _ := w.listing()
	claims := make([]fair.Claim, len(live))
	for i, c := range live {
		quota := listing[c.tenant()]
		claims[i] = fair.Claim{
			Pool: c.pool.Name, Namespace: c.binding.Namespace, PoolTotal: bytesOf(c.pool.Spec.Quota.Total),
			Ceiling: c.ceiling(), Guaranteed: c.guaranteed(),
			Usage: min(quota.UsedBytes, memory), Pressed: w.store.Pressed[c.tenant()], Grant: quota.RequestedBytes,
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

func quotaGuaranteed(w *world, c *claim) metav1.Condition {
	const kind = v1alpha1.ConditionQuotaGuaranteed
	last := meta.FindStatusCondition(c.binding.Status.Conditions, kind)
	switch {
	case !w.fair():
		return status.False(kind, reasonNotFair, fmt.Sprintf(
			"KVCacheBackend %q does not divide its memory fairly, so quota.guaranteed has no effect. Its administrator can set quotaPolicy to Fair.", w.backend.Name))
	case !c.divided && last != nil && last.ObservedGeneration == c.binding.Generation:
		return *last
	case !c.divided:
		return status.Unknown(kind, v1alpha1.ReasonWaitingForLeader, fmt.Sprintf("The memory of KVCacheBackend %q is not known yet.", w.backend.Name))
	case !c.share.Guaranteed:
		return status.False(kind, reasonGuaranteeTooLarge, fmt.Sprintf(
			"Older guarantees leave too little of KVCachePool %q or of KVCacheBackend %q, so this Binding gets only a fair share. "+
				"Lower quota.guaranteed, or ask their administrator for a larger total or more memory.", c.pool.Name, w.backend.Name))
	}
	return status.True(kind, reasonGuaranteed, "The grant stays at or above quota.guaranteed.")
}
