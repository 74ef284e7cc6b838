package rules

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/engine"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
	"github.com/kvcache-operator/kvcache-operator/render/running"
)

// Running is what the rules may know of a backend's workloads and its engines.
type Running interface {
	// Store returns what a backend runs.
	Store(backend *v1alpha1.KVCacheBackend) running.Store
	// Engines returns the injected Pods of a Binding that have not finished.
	Engines(binding *v1alpha1.KVCachePoolBinding) []*corev1.Pod
	// Nodes returns the names of the nodes that a group selects, and false if they cannot be read.
	Nodes(group *v1alpha1.MemberGroup) (sets.Set[string], bool)
}

// store returns what a backend runs. Without a cluster, that is its spec.
func (rules Rules) store(backend *v1alpha1.KVCacheBackend) running.Store {
	if rules.Running == nil {
		return running.Settled(rules.Config, backend)
	}
	return rules.Running.Store(backend)
}

// edit is a change to a managed backend. Both versions have their defaults.
type edit struct {
	Rules
	backend, old *v1alpha1.KVCacheBackend
	store        running.Store
	// releases means that it ends a hold, and so lets earlier edits through.
	releases bool
}

// warnOfEdit says what an edit will cost, if anything.
func (rules Rules) warnOfEdit(r *Result, backend, old *v1alpha1.KVCacheBackend) {
	now := time.Now()
	hold := base.UpdatesHold(backend, now)
	e := edit{Rules: rules, backend: backend, old: old, store: rules.store(old), releases: !hold.Active() && base.UpdatesHold(old, now).Active()}
	if backend.Managed() != nil {
		leader, members, stops := e.warnOfLeader(r), e.warnOfMembers(r), e.warnOfStops(r)
		if hold.Active() && (leader || members || stops) {
			r.warn(updatesPath, "Pods that serve are not restarted for this change until %s", hold.Until)
		}
	}
	e.warnOfEngines(r)
}

// warnOfLeader reports whether the edit replaces the serving leader. It does not if it returns to that one's inputs.
func (e edit) warnOfLeader(r *Result) bool {
	wanted := leaderrender.InputsOf(e.Config, e.backend)
	changed := e.releases || !wanted.Equal(leaderrender.InputsOf(e.Config, e.old))
	if !changed || e.store.Serving == nil || e.store.Wanted(e.Config, e.backend).Stamp == e.store.Serving.Stamp {
		return false
	}
	if cost := e.store.LeaderRestartCost(wanted); cost != "" {
		r.Warnings = append(r.Warnings, "this change restarts the leader: "+cost)
	}
	return true
}

func (e edit) warnOfMembers(r *Result) bool {
	var groups []string
	for _, spec := range e.backend.Groups() {
		before, group := groupNamed(e.old, spec.Name), e.store.Group(spec.Name)
		if !e.releases && before != nil && memberrender.InputsOf(e.Config, e.backend, &spec).Equal(memberrender.InputsOf(e.Config, e.old, before)) {
			continue
		}
		wanted := group.Wanted(e.Config, e.backend, &spec).Stamp
		if slices.ContainsFunc(up(group), func(pod *corev1.Pod) bool { return memberrender.StampOf(pod.Annotations) != wanted }) {
			groups = append(groups, spec.Name)
		}
	}
	if len(groups) > 0 {
		r.Warnings = append(r.Warnings, fmt.Sprintf("this change restarts the members of group %s: %s", strings.Join(groups, ", "), e.store.MemberRestartCost(groups)))
	}
	return len(groups) > 0
}

// up returns the members that may hold keys.
func up(group running.Group) []*corev1.Pod {
	runs := func(c corev1.ContainerStatus) bool { return c.Name == memberrender.Container && c.State.Running != nil }
	return slices.DeleteFunc(slices.Clone(group.Pods), func(pod *corev1.Pod) bool {
		return pod.DeletionTimestamp != nil || !slices.ContainsFunc(pod.Status.ContainerStatuses, runs)
	})
}

// warnOfStops reports whether the edit may take members off their nodes.
func (e edit) warnOfStops(r *Result) bool {
	said := len(r.Warnings)
	for _, group := range e.store.Groups {
		before, after, members := groupNamed(e.old, group.Name), groupNamed(e.backend, group.Name), up(group)
		switch {
		case len(members) == 0 || group.Set == nil:
		case after == nil && (before != nil || e.releases):
			r.warn(membersPath, "removing or renaming group %s stops its members: %s", group.Name, running.ShareLost)
		case after != nil && (e.releases || before == nil || !placedAlike(before, after)):
			e.warnOfDeselected(r, members, &group.Set.Spec.Template.Spec, after)
		}
	}
	return len(r.Warnings) > said
}

func placedAlike(a, b *v1alpha1.MemberGroup) bool {
	return maps.Equal(a.NodeSelector, b.NodeSelector) && equality.Semantic.DeepEqual(a.Tolerations, b.Tolerations) &&
		equality.Semantic.DeepEqual(memberrender.RequiredNodes(a.Affinity), memberrender.RequiredNodes(b.Affinity))
}

func (e edit) warnOfDeselected(r *Result, members []*corev1.Pod, live *corev1.PodSpec, group *v1alpha1.MemberGroup) {
	if memberrender.DropsToleration(group.Tolerations, live.Tolerations) {
		r.warn(membersPath, "group %s no longer tolerates a NoExecute taint, which stops its members on such nodes at once: %s", group.Name, running.ShareLost)
	}
	if e.Running == nil || !memberrender.MayDeselect(group, live) {
		return
	}
	selected, known := e.Running.Nodes(group)
	if !known {
		r.warn(membersPath, "the nodes cannot be read, so the new nodeSelector or affinity may stop any of group %s's %d members", group.Name, len(members))
		return
	}
	all := len(members)
	if stopped := len(slices.DeleteFunc(members, func(pod *corev1.Pod) bool { return selected.Has(pod.Spec.NodeName) })); stopped > 0 {
		r.warn(membersPath, "the new nodeSelector or affinity of group %s matches %d nodes, and stops %d of its %d members at once: %s",
			group.Name, len(selected), stopped, all, running.ShareLost)
	}
}

func (e edit) warnOfEngines(r *Result) {
	target := engine.TargetOf(e.Config, e.backend, running.Store{})
	if e.releases || target != engine.TargetOf(e.Config, e.old, running.Store{}) {
		e.warnOfStaleEngines(r, target, e.bindingsOn(e.backend.Name)...)
	}
}

// warnOfStaleEngines names the Pods that will not have a target's settings until they are replaced.
func (rules Rules) warnOfStaleEngines(r *Result, target engine.Target, bindings ...*v1alpha1.KVCachePoolBinding) {
	if rules.Running == nil {
		return
	}
	var restarts engine.Restarts
	for _, binding := range bindings {
		for _, pod := range rules.Running.Engines(binding) {
			restarts.Check(pod, target.For(binding))
		}
	}
	if restarts.Needed() {
		r.Warnings = append(r.Warnings, fmt.Sprintf("once this change is in force, these Pods need a restart to get the new %s: %s", restarts.Settings(), restarts.Pods()))
	}
}
