package leader

import (
	"strings"
	"testing"
	"time"

	"github.com/kvcache-operator/kvcache-operator/controllers/store"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

func TestATenureUnderKeepCacheIsRecordedWithItsReport(t *testing.T) {
	o := settledObservation()
	o.pods[1].Labels[leaderrender.LabelHandover] = string(v1alpha1.HandoverKeepCache)
	o.win(identityB, later, 2)
	o.serve(0, false)
	o.serve(1, true)
	o.snapshot.Tenure = store.Tenure{Pod: "b", Began: later}
	if got := o.tenure(); got.began {
		t.Errorf("before the report, the tenure is %+v", got)
	}

	o.lease.Annotations[v1alpha1.AnnotationHandover] = `{"kept":true,"keys":7,"duration":"1.5s"}`
	if got := o.tenure(); !got.began || !got.keptCache() || got.handover.Keys != 7 || got.handover.Duration.Duration != 1500*time.Millisecond {
		t.Errorf("the tenure is %+v with %+v", got, got.handover)
	}
	o.lease.Annotations[v1alpha1.AnnotationHandover] = `{"reason":"SnapshotFailed","message":"` + strings.Repeat("x", 5000) + `"}`
	if got := o.tenure(); got.keptCache() || len(got.handover.Message) != v1alpha1.MaxMessageLength || !strings.Contains(fate(got.handover), "SnapshotFailed") {
		t.Errorf("the tenure is %+v with %+v", got, got.handover)
	}
}
