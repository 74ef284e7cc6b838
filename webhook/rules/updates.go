package rules

import (
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

var updatesPath = managedPath.Child("updates")

func checkUpdates(r *Result, updates *v1alpha1.Updates) {
	if updates == nil || updates.Window == nil {
		return
	}
	if _, err := base.WindowStart(updates.Window, time.Now()); err != nil {
		r.refuse(field.Invalid(updatesPath.Child("window"), field.OmitValueType{}, err.Error()))
	}
}

func (rules Rules) warnOfHold(r *Result, backend, old *v1alpha1.KVCacheBackend) {
	hold := base.UpdatesHold(backend, time.Now())
	if !hold.Active() {
		return
	}
	if leaderrender.Restarts(rules.Config, old, backend) || len(memberrender.RestartedGroups(rules.Config, old, backend)) > 0 {
		r.warn(updatesPath, "Pods that serve are not restarted for this change until %s", hold.Until)
	}
}
