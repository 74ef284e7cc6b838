package render

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/leader"
)

// ShareLost is what members cost when they stop with nothing on disk.
const ShareLost = "their share of the DRAM cache will be lost"

// LeaderRestartCost says what is lost when a leader of the running template gives way to one of the
// backend's spec, or is empty if nothing is.
func LeaderRestartCost(backend *v1alpha1.KVCacheBackend, running *corev1.PodTemplateSpec) string {
	has := func(flag string) bool {
		return slices.ContainsFunc(running.Spec.Containers, func(c corev1.Container) bool { return slices.Contains(c.Args, flag) })
	}
	lost := "the whole DRAM cache will be lost"
	if has(leader.FlagDisks) && !has(leader.FlagDisksOnEviction) && backend.HasDiskTier() {
		lost = "keys that have not reached a disk will be lost, and the others will be read from disk"
	}
	ready := meta.FindStatusCondition(backend.Status.Conditions, v1alpha1.ConditionHandoverReady)
	switch {
	case !backend.Leader().KeepsCache():
		return lost
	case !leader.KeepsCache(running.Labels):
		return lost + ", since the leader that serves now runs without KeepCache"
	case has(leader.FlagTenants) != backend.MultiTenancyEnabled(), has(leader.FlagDisks) != backend.HasDiskTier():
		return lost + ", since no index is handed over when multiTenancy or the presence of a disk tier changes"
	case ready != nil && slices.Contains([]string{v1alpha1.ReasonImageUnsupported, v1alpha1.ReasonPtraceForbidden}, ready.Reason):
		return lost + ", since HandoverReady is False (" + ready.Reason + ")"
	}
	return ""
}

// MemberRestartCost says what is lost when the members of some of a backend's groups restart.
func MemberRestartCost(backend *v1alpha1.KVCacheBackend, groups []string) string {
	onDisk := 0
	for _, group := range backend.Groups() {
		if group.Disk() != nil && slices.Contains(groups, group.GroupName()) {
			onDisk++
		}
	}
	if backend.WritesThrough() && onDisk == len(groups) {
		return "their keys that have not reached disk will be lost, and the others will be read from disk"
	}
	return ShareLost
}
