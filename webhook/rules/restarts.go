package rules

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

// Running is what the rules may know of a backend's workloads.
type Running interface {
	// ServingLeader returns the ReplicaSet of the leader Pod that serves, or nil.
	ServingLeader(backend *v1alpha1.KVCacheBackend) *appsv1.ReplicaSet
	// Members returns the member Pods that are up, and so may hold keys.
	Members(backend *v1alpha1.KVCacheBackend) []*corev1.Pod
	// Nodes returns the names of the nodes that a group selects, and false if they cannot be read.
	Nodes(group *v1alpha1.MemberGroup) (sets.Set[string], bool)
}

// warnOfRestarts says what an edit will cost, if anything.
func (rules Rules) warnOfRestarts(r *Result, backend, old *v1alpha1.KVCacheBackend) {
	if backend.Managed() == nil {
		return
	}
	if leaderrender.Restarts(rules.Config, old, backend) {
		if running, replaced := rules.replacedLeader(backend, old); replaced {
			edited := *backend
			edited.Status = old.Status
			if cost := render.LeaderRestartCost(&edited, running); cost != "" {
				r.Warnings = append(r.Warnings, "this change restarts the leader: "+cost)
			}
		}
	}
	if groups := rules.restartedGroups(backend, old); len(groups) > 0 {
		r.Warnings = append(r.Warnings, fmt.Sprintf("this change restarts the members of group %s: %s", strings.Join(groups, ", "), render.MemberRestartCost(old, groups)))
	}
	for _, before := range old.Groups() {
		switch after := groupNamed(backend, before.Name); {
		case after == nil && (rules.Running == nil || len(rules.membersOf(old, before.Name)) > 0):
			r.warn(membersPath, "removing or renaming group %s stops its members: %s", before.Name, render.ShareLost)
		case after != nil && rules.Running != nil && !selectAlike(&before, after):
			rules.warnOfDeselected(r, rules.membersOf(old, before.Name), after)
		}
	}
}

func selectAlike(a, b *v1alpha1.MemberGroup) bool {
	return maps.Equal(a.NodeSelector, b.NodeSelector) && equality.Semantic.DeepEqual(memberrender.RequiredNodes(a.Affinity), memberrender.RequiredNodes(b.Affinity))
}

// replacedLeader returns the template of the leader that an edit replaces. It replaces none if none
// serves, or if it returns to the template of the one that does.
func (rules Rules) replacedLeader(backend, old *v1alpha1.KVCacheBackend) (_ *corev1.PodTemplateSpec, replaced bool) {
	if rules.Running == nil {
		return &leaderrender.Deployment(rules.Config, old).Spec.Template, true
	}
	serving := rules.Running.ServingLeader(old)
	if serving == nil {
		return nil, false
	}
	_, unchanged := leaderrender.KeepLeader(rules.Config, backend, serving)
	return &serving.Spec.Template, !unchanged
}

func (rules Rules) restartedGroups(backend, old *v1alpha1.KVCacheBackend) []string {
	changed := memberrender.RestartedGroups(rules.Config, old, backend)
	if rules.Running == nil || len(changed) == 0 {
		return changed
	}
	members, inUse := rules.Running.Members(old), map[memberrender.Revision]bool{}
	for _, pod := range members {
		inUse[memberrender.RevisionOf(pod.Annotations)] = true
	}
	var restarted []string
	for _, set := range memberrender.KeepDaemonSets(rules.Config, backend, inUse) {
		group, wanted := set.Labels[v1alpha1.LabelGroup], memberrender.RevisionOf(set.Spec.Template.Annotations)
		outdated := func(pod *corev1.Pod) bool {
			return pod.Labels[v1alpha1.LabelGroup] == group && memberrender.RevisionOf(pod.Annotations) != wanted
		}
		if slices.Contains(changed, group) && slices.ContainsFunc(members, outdated) {
			restarted = append(restarted, group)
		}
	}
	return restarted
}

func (rules Rules) membersOf(backend *v1alpha1.KVCacheBackend, group string) []*corev1.Pod {
	return slices.DeleteFunc(rules.Running.Members(backend), func(pod *corev1.Pod) bool { return pod.Labels[v1alpha1.LabelGroup] != group })
}

func (rules Rules) warnOfDeselected(r *Result, members []*corev1.Pod, group *v1alpha1.MemberGroup) {
	if len(members) == 0 {
		return
	}
	selected, known := rules.Running.Nodes(group)
	if !known {
		r.warn(membersPath, "the nodes cannot be read, so the new nodeSelector or affinity may stop any of group %s's %d members", group.Name, len(members))
		return
	}
	all := len(members)
	if stopped := len(slices.DeleteFunc(members, func(pod *corev1.Pod) bool { return selected.Has(pod.Spec.NodeName) })); stopped > 0 {
		r.warn(membersPath, "the new nodeSelector or affinity of group %s matches %d nodes, and stops %d of its %d members at once: %s",
			group.Name, len(selected), stopped, all, render.ShareLost)
	}
}
