package ledger

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// changeKind is the most urgent way in which a status differs from the one on record.
type changeKind int

const (
	unchanged changeKind = iota
	usageChanged
	grantChanged
	verdictChanged
)

// report writes each status that has changed. Figures alone wait their turn.
func (p *pass) report(ctx context.Context) error {
	o := p.observation
	// A restarted operator would otherwise report every store as down for an instant.
	if o.backend != nil && !o.polled {
		return nil
	}
	writes := map[changeKind][]func() error{}
	byPool := tallies(o, p.plan.claims)
	for _, pool := range o.pools {
		status := poolStatus(o, pool, byPool[pool.Name], p.failed)
		if kind := poolChange(&pool.Status, &status); kind != unchanged {
			writes[kind] = append(writes[kind], func() error { return p.cluster.writePool(ctx, pool, status) })
		}
	}
	for i := range p.plan.claims {
		c := &p.plan.claims[i]
		// The next pass deals with a Binding that this one's batch had no room for.
		if !p.again.IsZero() && !p.again.After(p.now()) && c.state == holds && !finalized(c.binding) {
			continue
		}
		status := bindingStatus(o, c, p.failed)
		status.Flush = p.flushStatus(c)
		if kind := bindingChange(&c.binding.Status, &status); kind != unchanged {
			writes[kind] = append(writes[kind], func() error { return p.cluster.writeBinding(ctx, c.binding, status) })
		}
	}
	due := writes[verdictChanged]
	due = p.whenDue(due, writes[grantChanged], &p.pacing.grantAt, grantPause*time.Duration(len(o.bindings)))
	due = p.whenDue(due, writes[usageChanged], &p.pacing.usageAt, usagePeriod)
	return p.send(due)
}

// whenDue adds writes to due if their turn has come. The turn ends once all of them fit in a batch.
func (p *pass) whenDue(due, writes []func() error, turn *time.Time, pause time.Duration) []func() error {
	switch {
	case len(writes) == 0:
		return due
	case turn.After(p.now()):
		p.requeueAt(*turn)
		return due
	case len(due)+len(writes) <= batch:
		*turn = p.now().Add(pause)
	}
	return append(due, writes...)
}

func bindingChange(old, now *v1alpha1.BindingStatus) changeKind {
	switch {
	case !sameVerdict(&old.CommonStatus, &now.CommonStatus), old.Claim != now.Claim, old.Tenant != now.Tenant, old.Reach != now.Reach,
		!slices.Equal(old.SharedWith, now.SharedWith), !slices.Equal(old.FormerlySharedWith, now.FormerlySharedWith),
		!slices.Equal(old.UsedBy, now.UsedBy), !ptr.Equal(old.Flush, now.Flush):
		return verdictChanged
	case !sameSize(old.EffectiveQuota, now.EffectiveQuota), !sameSize(old.RequestedQuota, now.RequestedQuota):
		return grantChanged
	case !sameSize(old.Usage, now.Usage), !ptr.Equal(old.OverQuota, now.OverQuota):
		return usageChanged
	default:
		return unchanged
	}
}

func poolChange(old, now *v1alpha1.PoolStatus) changeKind {
	switch {
	case !sameVerdict(&old.CommonStatus, &now.CommonStatus), old.ClientEndpoint != now.ClientEndpoint,
		!slices.Equal(old.UsedBy, now.UsedBy), !slices.Equal(old.Domains, now.Domains), (old.Usage == nil) != (now.Usage == nil):
		return verdictChanged
	case old.Usage != nil && !sameSize(&old.Usage.Total, &now.Usage.Total):
		return usageChanged
	default:
		return unchanged
	}
}

func sameVerdict(old, now *v1alpha1.CommonStatus) bool {
	return old.ObservedGeneration == now.ObservedGeneration && old.Phase == now.Phase && old.PhaseMessage == now.PhaseMessage &&
		len(old.Conditions) == len(now.Conditions) &&
		!slices.ContainsFunc(now.Conditions, func(c metav1.Condition) bool {
			before := meta.FindStatusCondition(old.Conditions, c.Type)
			return before == nil || before.Status != c.Status || before.Reason != c.Reason || before.Message != c.Message
		})
}

// sameSize compares copies, since comparing can change a quantity and the old one is shared.
func sameSize(a, b *resource.Quantity) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.Equal(*b)
}
