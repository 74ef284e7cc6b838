package leader

import (
	"strings"
	"testing"
	"time"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers/store"
	"github.com/kvcache-operator/kvcache-operator/render"
)

func TestATenureUnderKeepCacheIsRecordedWithItsReport(t *testing.T) {
	v := settledView()
	v.pods[1].Labels[render.LabelHandover] = string(v1alpha1.HandoverKeepCache)
	v.win(identityB, later, 2)
	v.serve(0, false)
	v.serve(1, true)
	v.snapshot.Tenure = store.Tenure{Pod: "b", Began: later}
	if got := v.tenure(); got.began {
		t.Errorf("before the report, the tenure is %+v", got)
	}

	v.lease.Annotations[v1alpha1.AnnotationHandover] = `{"kept":true,"keys":7,"duration":"1.5s"}`
	if got := v.tenure(); !got.began || !got.keptCache() || got.handover.Keys != 7 || got.handover.Duration.Duration != 1500*time.Millisecond {
		t.Errorf("the tenure is %+v with %+v", got, got.handover)
	}
	v.lease.Annotations[v1alpha1.AnnotationHandover] = `{"reason":"SnapshotFailed","message":"` + strings.Repeat("x", 5000) + `"}`
	if got := v.tenure(); got.keptCache() || len(got.handover.Message) != v1alpha1.MaxMessageLength || !strings.Contains(fate(got.handover), "SnapshotFailed") {
		t.Errorf("the tenure is %+v with %+v", got, got.handover)
	}
}
