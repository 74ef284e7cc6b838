package rules

import (
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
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
		if group := &backend.Groups()[i]; group.Disk() != nil && !memberrender.Remountable(backend, group) {
			r.warn(membersPath.Index(i), "this group is on a fabric, in VRAM or on huge pages, so after a hand-over it loses "+
				"the keys that are only on its disks as soon as any member leaves")
		}
	}
}
