package rules

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
	"github.com/kvcache-operator/kvcache-operator/render/running"
)

// warnOfStops reports whether the edit may take members off their nodes.
func (e edit) warnOfStops(r *Result) bool {
	d, said := running.Departure{Away: map[string]int{}}, len(r.Warnings)
	var stops []string
	for _, group := range e.store.Groups {
		before, after, members := groupNamed(e.old, group.Name), groupNamed(e.backend, group.Name), group.Up()
		switch {
		case len(members) == 0 || group.Set == nil:
		case after == nil && (before != nil || e.releases):
			d.Away[group.Name] = len(members)
			stops = append(stops, fmt.Sprintf("removing or renaming group %s stops its members", group.Name))
		case after != nil && (e.releases || before == nil || !placedAlike(before, after)):
			stops = append(stops, e.deselected(r, &d, members, &group.Set.Spec.Template.Spec, after)...)
		}
	}
	if len(stops) == 0 {
		return len(r.Warnings) > said
	}
	for _, spec := range e.backend.Groups() {
		// One with a disk may have to wait for the directory of a member that stops.
		if groupNamed(e.old, spec.Name) == nil && spec.Disk() == nil {
			d.Added += e.memory(&spec)
		}
	}
	if cost := e.store.Cost(e.backend, d); cost != "" {
		r.warn(membersPath, "%s: %s", strings.Join(stops, ", and "), cost)
	}
	return true
}

func placedAlike(a, b *v1alpha1.MemberGroup) bool {
	return maps.Equal(a.NodeSelector, b.NodeSelector) && equality.Semantic.DeepEqual(a.Tolerations, b.Tolerations) &&
		equality.Semantic.DeepEqual(memberrender.RequiredNodes(a.Affinity), memberrender.RequiredNodes(b.Affinity))
}

// deselected adds the members that a group's new placement stops to d, and warns of those that cannot be counted.
func (e edit) deselected(r *Result, d *running.Departure, members []*corev1.Pod, live *corev1.PodSpec, group *v1alpha1.MemberGroup) (stops []string) {
	if memberrender.DropsToleration(group.Tolerations, live.Tolerations) {
		r.warn(membersPath, "group %s no longer tolerates a NoExecute taint, which stops its members on such nodes at once; keys for which the others have no room will be lost", group.Name)
	}
	if e.Running == nil || !memberrender.MayDeselect(group, live) {
		return nil
	}
	selected, known := e.Running.Nodes(group)
	if !known {
		r.warn(membersPath, "the nodes cannot be read, so the new nodeSelector or affinity may stop any of group %s's %d members", group.Name, len(members))
		return nil
	}
	all := len(members)
	stopped := len(slices.DeleteFunc(members, func(pod *corev1.Pod) bool { return selected.Has(pod.Spec.NodeName) }))
	if stopped == 0 {
		return nil
	}
	d.Away[group.Name] = stopped
	d.Added += int64(len(selected)-(all-stopped)) * group.CapacityPerMember.Value()
	return []string{fmt.Sprintf("the new nodeSelector or affinity of group %s matches %d nodes, and stops %d of its %d members at once", group.Name, len(selected), stopped, all)}
}

// memory returns what a group of the new spec will lend in all. Where its nodes are not known, it is taken to have one.
func (e edit) memory(spec *v1alpha1.MemberGroup) int64 {
	members := max(len(e.store.Group(spec.Name).Up()), 1)
	if before := groupNamed(e.old, spec.Name); e.Running != nil && (before == nil || !placedAlike(before, spec)) {
		if nodes, known := e.Running.Nodes(spec); known {
			members = len(nodes)
		}
	}
	return int64(members) * spec.CapacityPerMember.Value()
}

// warnOfGuarantees speaks up if the edit takes away memory that Bindings were guaranteed.
func (e edit) warnOfGuarantees(r *Result) {
	had := e.old.Status.Capacity
	if had == nil || !e.backend.DividesFairly() || equality.Semantic.DeepEqual(e.backend.Groups(), e.old.Groups()) {
		return
	}
	var guaranteed, memory int64
	for _, binding := range e.bindingsOn(e.backend.Name) {
		if quota := binding.Spec.Quota.Guaranteed; quota != nil {
			guaranteed += quota.Value()
		}
	}
	for i := 0; guaranteed > 0 && i < len(e.backend.Groups()); i++ {
		memory += e.memory(&e.backend.Groups()[i])
	}
	if usable := memory / 100 * running.UsablePercent; memory < had.Total.Value() && usable < guaranteed {
		r.warn(membersPath, "the members will have %s, of which %s can be used, and the Bindings are guaranteed %s; each will get less than its guarantee",
			v1alpha1.SizeText(memory), v1alpha1.SizeText(usable), v1alpha1.SizeText(guaranteed))
	}
}
