package membership

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/diagnose"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
	"github.com/kvcache-operator/kvcache-operator/render/running"
)

// disturbs reports whether the group's new DaemonSet would restart or stop members. An edit back to the
// template of a ready one restarts none.
func (p *planned) disturbs() bool {
	undone := slices.ContainsFunc(p.running.Pods, func(pod *corev1.Pod) bool {
		return memberrender.StampOf(pod.Annotations) == p.record.Stamp && isReady(pod)
	})
	restarts := p.record.Stamp != p.running.Current.Stamp && !undone
	return restarts || memberrender.MayDeselect(p.spec, &p.running.Set.Spec.Template.Spec)
}

func isReady(pod *corev1.Pod) bool {
	return (&member{pod: pod, container: memberContainer(pod)}).ready()
}

// broken reports whether a group has no ready member, and will get none by waiting. An edit of it is a repair.
func (pl planner) broken(g running.Group) bool {
	if slices.ContainsFunc(g.Pods, isReady) {
		return false
	}
	_, refused := diagnose.DaemonSet(g.Set, pl.warnings(g.Set))
	noNodes := g.Set.Status.ObservedGeneration >= g.Set.Generation && g.Set.Status.DesiredNumberScheduled == 0
	return refused || noNodes || slices.ContainsFunc(g.Pods, func(pod *corev1.Pod) bool {
		_, faulty := diagnose.Pod(pod, pl.warnings(pod))
		return faulty || pod.DeletionTimestamp == nil && memberContainer(pod).RestartCount > 0
	})
}

// holdNewGroups keeps a group from starting while it belongs to an edit that is held: it takes the place of a
// removed group, or does not fit the leader or the members that run.
func (pl planner) holdNewGroups(p plan) {
	renamed := len(p.groups) > len(pl.backend.Groups())
	for _, g := range p.groups {
		if g.running.Set == nil && !g.held && (renamed || pl.misfits(&g.record.Inputs, g.spec)) {
			g.held = true
			g.stay()
		}
	}
}

func (pl planner) misfits(in *memberrender.Inputs, spec *v1alpha1.MemberGroup) bool {
	wanted := leaderrender.InputsOf(pl.config, pl.backend)
	return pl.store.Any(func(had *leaderrender.Inputs) bool {
		return spec.Image == "" && had.Image != wanted.Image || had.IPv6 != in.IPv6 ||
			spec.Disk() != nil && had.DiskWrites == "" || in.ReadsLease() && !had.Leader.Mode().Native
	}) || slices.ContainsFunc(pl.store.Groups, func(other running.Group) bool {
		return other.Set != nil && other.Current.Inputs.Protocol() != in.Protocol()
	})
}

// heldUpdate says which groups wait, until when, and what it will cost. It is empty if none does.
func (a *assessment) heldUpdate() string {
	var groups, starting []string
	for _, p := range a.planned {
		if p.held && p.record == nil {
			starting = append(starting, p.spec.Name)
		} else if p.held {
			groups = append(groups, p.spec.Name)
		}
	}
	for _, g := range a.groups {
		if a.hold.Active() && g.count((*member).outdated) > 0 {
			groups = append(groups, g.spec.Name)
		}
	}
	var waits []string
	if groups = slices.Compact(slices.Sorted(slices.Values(groups))); len(groups) > 0 {
		waits = append(waits, fmt.Sprintf("a restart or stop of members of group %s waits until %s; %s",
			strings.Join(groups, ", "), a.hold.Until, cmp.Or(a.store.MemberRestartCost(a.backend, groups), "their keys will move to the other members")))
	}
	if len(starting) > 0 {
		waits = append(waits, fmt.Sprintf("group %s starts with the rest of the edit, which waits until %s", strings.Join(starting, ", "), a.hold.Until))
	}
	return strings.Join(waits, "; ")
}
