package leaderstatus

import (
	"strings"
	"testing"
	"time"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership/fixture"
	"github.com/kvcache-operator/kvcache-operator/controllers/store"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

func TestATenureUnderKeepCacheIsRecordedWithItsReport(t *testing.T) {
	o := fixture.Settled()
	o.Pods[1].Labels[leaderrender.LabelHandover] = string(v1alpha1.HandoverKeepCache)
	fixture.Win(&o, fixture.IdentityB, fixture.Later, 2)
	fixture.Serve(&o, 0, false)
	fixture.Serve(&o, 1, true)
	o.Snapshot.Tenure = store.Tenure{Pod: "b", Began: fixture.Later}
	if got := tenureOf(o); got.began {
		t.Errorf("before the report, the tenure is %+v", got)
	}

	o.Lease.Annotations[v1alpha1.AnnotationHandover] = `{"kept":true,"keys":7,"duration":"1.5s"}`
	if got := tenureOf(o); !got.began || !got.keptCache() || got.handover.Keys != 7 || got.handover.Duration.Duration != 1500*time.Millisecond {
		t.Errorf("the tenure is %+v with %+v", got, got.handover)
	}
	o.Lease.Annotations[v1alpha1.AnnotationHandover] = `{"reason":"SnapshotFailed","message":"` + strings.Repeat("x", 5000) + `"}`
	if got := tenureOf(o); got.keptCache() || len(got.handover.Message) != v1alpha1.MaxMessageLength || !strings.Contains(fate(got.handover), "SnapshotFailed") {
		t.Errorf("the tenure is %+v with %+v", got, got.handover)
	}
}
