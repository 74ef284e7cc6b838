package rules

import (
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

// checkSurvival warns of settings that will keep less of the cache than they seem to.
func (rules Rules) checkSurvival(r *Result, backend *v1alpha1.KVCacheBackend) {
	if backend.Managed().DiskWrites == v1alpha1.DiskWritesAlways && !backend.HasDiskTier() {
		r.warn(managedPath.Child("diskWrites"), "Always has no effect until a member group has localDisks")
	}
	if !backend.Leader().KeepsCache() || !backend.HasDiskTier() {
		return
	}
	store := rules.store(backend)
	for i := range backend.Groups() {
		group := &backend.Groups()[i]
		if runs := store.Group(group.Name).Current; group.Disk() != nil && runs != nil && runs.Revision < memberrender.RelayRevision {
			r.warn(membersPath.Index(i), "this group's template is behind, so after a hand-over it can lose the keys that are only on its disks; "+
				"run kubectl kvcache restart %s --group %s", backend.Name, group.Name)
		}
	}
}
