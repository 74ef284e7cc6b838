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

// news is the most urgent way in which a status differs from the one on record.
type news int

const (
	noNews news = iota
	newUsage
	newGrant
	newVerdict
)

// report writes each status that has changed. Figures alone wait their turn.
func (p *pass) report(ctx context.Context) error {
	w := p.world
	// A restarted operator would otherwise report every store as down for an instant.
	if w.backend != nil && !w.polled {
		return nil
	}
	writes := map[news][]func() error{}
	byPool := tallies(w, p.plan.claims)
	for _, pool := range w.pools {
		status := poolStatus(w, pool, byPool[pool.Name], p.failed)
		if kind := poolNews(&pool.Status, &status); kind != noNews {
			writes[kind] = append(writes[kind], func() error { return p.cluster.writePool(ctx, pool, status) })
		}
	}
	for i := range p.plan.claims {
		c := &p.plan.claims[i]
		// The next pass deals with a Binding that this one's batch had no room for.
		if !p.again.IsZero() && !p.again.After(p.now()) && c.standing == holds && !finalized(c.binding) {
			continue
		}
		status := bindingStatus(w, c, p.failed)
		status.Flush = p.flushStatus(c)
		if kind := bindingNews(&c.binding.Status, &status); kind != noNews {
			writes[kind] = append(writes[kind], func() error { return p.cluster.writeBinding(ctx, c.binding, status) })
		}
	}
	due := writes[newVerdict]
	due = p.whenDue(due, writes[newGrant], &p.memory.grantAt, grantPause*time.Duration(len(w.bindings)))
	due = p.whenDue(due, writes[newUsage], &p.memory.usageAt, usagePeriod)
	return p.send(due)
}

// whenDue adds writes to due if their turn has come. The turn ends once all of them fit in a batch.
func (p *pass) whenDue(due, writes []func() error, turn *time.Time, pause time.Duration) []func() error {
	switch {
	case len(writes) == 0:
		return due
	case turn.After(p.now()):
		p.comeBack(*turn)
		return due
	case len(due)+len(writes) <= batch:
		*turn = p.now().Add(pause)
	}
	return append(due, writes...)
}

func bindingNews(old, now *v1alpha1.BindingStatus) news {
	switch {
	case !sameVerdict(&old.CommonStatus, &now.CommonStatus), !slices.Equal(old.UsedBy, now.UsedBy), !ptr.Equal(old.Flush, now.Flush):
		return newVerdict
	case !sameSize(old.EffectiveQuota, now.EffectiveQuota), !sameSize(old.RequestedQuota, now.RequestedQuota):
		return newGrant
	case !sameSize(old.Usage, now.Usage), !ptr.Equal(old.OverQuota, now.OverQuota):
		return newUsage
	default:
		return noNews
	}
}

func poolNews(old, now *v1alpha1.PoolStatus) news {
	switch {
	case !sameVerdict(&old.CommonStatus, &now.CommonStatus), old.ClientEndpoint != now.ClientEndpoint,
		!slices.Equal(old.UsedBy, now.UsedBy), !slices.Equal(old.Domains, now.Domains), (old.Usage == nil) != (now.Usage == nil):
		return newVerdict
	case old.Usage != nil && !sameSize(&old.Usage.Total, &now.Usage.Total):
		return newUsage
	default:
		return noNews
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
