package moves

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
)

// removalTaints are what Karpenter and the Cluster Autoscaler set in place of a cordon.
var removalTaints = []string{"karpenter.sh/disrupted", "karpenter.sh/disruption", "ToBeDeletedByClusterAutoscaler"}

// resumePatience is how long a node counts as drained while its members mount again.
const resumePatience = time.Minute

// followDrains notes each node that takes no Pods and has lost a sentinel. Either alone is no drain.
func (p *pass) followDrains(ctx context.Context) error {
	evicted := sets.New[string]()
	for _, sentinel := range p.sentinels {
		if sentinel.DeletionTimestamp != nil && p.watchedBy(sentinel) != nil && !p.drained.Has(sentinel.Spec.NodeName) {
			evicted.Insert(sentinel.Spec.NodeName)
		}
	}
	needed := len(p.drained) > 0 || slices.ContainsFunc(p.members, func(m *member) bool { return p.leaves(m) && m.moves() && len(p.members) > 2 })
	if len(evicted) > 0 || needed && p.now.Sub(p.past.nodesAt) >= drainPeriod/2 {
		draining, err := p.drainingNodes(ctx, p.drained.Union(evicted))
		if err != nil {
			return fmt.Errorf("reading which nodes are being drained: %w", err)
		}
		p.past.draining, p.past.nodesAt = draining, p.now
	}
	p.drained = p.drained.Union(evicted.Intersection(p.past.draining))
	return nil
}

// drainingNodes returns all that are cordoned, and those of the named ones that are being removed.
func (p *pass) drainingNodes(ctx context.Context, named sets.Set[string]) (sets.Set[string], error) {
	draining := sets.New[string]()
	read := func(selector string) error {
		list, err := p.Kube.CoreV1().Nodes().List(ctx, metav1.ListOptions{FieldSelector: selector})
		for i := 0; err == nil && i < len(list.Items); i++ {
			node := &list.Items[i]
			tainted := slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return slices.Contains(removalTaints, taint.Key) })
			if tainted || node.Spec.Unschedulable || node.DeletionTimestamp != nil {
				draining.Insert(node.Name)
			}
		}
		return err
	}
	err := read("spec.unschedulable=true")
	for name := range named.Difference(draining) {
		if err == nil {
			err = read("metadata.name=" + name)
		}
	}
	return draining, err
}

// endDrains forgets each node that takes Pods again, once its members are back.
func (p *pass) endDrains() {
	for node := range p.drained.Difference(p.past.draining) {
		away := false
		for _, mv := range p.past.moves {
			back := mv.answered && mv.progress.State == mooncake.MemberMounted || !mv.answered && p.now.Sub(mv.resumed) > resumePatience
			away = away || mv.node == node && !back
		}
		if !away {
			p.drained.Delete(node)
		}
	}
}
