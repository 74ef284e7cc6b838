package rules

import (
	"time"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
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
