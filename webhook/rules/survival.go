package rules

import (
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render"
)

// checkSurvival warns of settings that will keep less of the cache than they seem to.
func checkSurvival(r *Result, backend *v1alpha1.KVCacheBackend) {
	if backend.Managed().DiskWrites == v1alpha1.DiskWritesAlways && !backend.HasDiskTier() {
		r.warn(managedPath.Child("diskWrites"), "Always has no effect until a member group has localDisks")
	}
	if !backend.Leader().KeepsCache() || !backend.HasDiskTier() {
		return
	}
	for i := range backend.Groups() {
		if group := &backend.Groups()[i]; group.Disk() != nil && !render.Remountable(backend, group) {
			r.warn(membersPath.Index(i), "this group is on a fabric, in VRAM or on huge pages, so after a hand-over it loses "+
				"the keys that are only on its disks as soon as any member leaves")
		}
	}
}

// leaderRestartCost says what replacing the leader will lose, or is empty if nothing. running is the
// labels of the serving leader's template.
func leaderRestartCost(backend, old *v1alpha1.KVCacheBackend, running map[string]string) string {
	lost := "the whole DRAM cache will be lost"
	if old.WritesThrough() && backend.HasDiskTier() {
		lost = "keys that have not reached a disk will be lost, and the others will be read from disk"
	}
	ready := meta.FindStatusCondition(old.Status.Conditions, v1alpha1.ConditionHandoverReady)
	switch {
	case !backend.Leader().KeepsCache():
		return lost
	case !render.KeepsCache(running):
		return lost + ", since the leader that serves now runs without KeepCache"
	case old.MultiTenancyEnabled() != backend.MultiTenancyEnabled(), old.HasDiskTier() != backend.HasDiskTier():
		return lost + ", since no index is handed over when multiTenancy or the presence of a disk tier changes"
	case ready != nil && slices.Contains([]string{v1alpha1.ReasonImageUnsupported, v1alpha1.ReasonPtraceForbidden}, ready.Reason):
		return lost + ", since HandoverReady is False (" + ready.Reason + ")"
	}
	return ""
}

// memberRestartCost says what restarting some groups' members will lose.
func memberRestartCost(old *v1alpha1.KVCacheBackend, groups []string) string {
	diskless := func(name string) bool { return groupNamed(old, name).Disk() == nil }
	if old.WritesThrough() && !slices.ContainsFunc(groups, diskless) {
		return "their keys that have not reached disk will be lost, and the others will be read from disk"
	}
	return shareLost
}
