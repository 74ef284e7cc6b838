package failover

import (
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership/fixture"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

func TestADeletedLeaseIsRestoredOnlyForTheMasterThatLeads(t *testing.T) {
	for name, test := range map[string]struct {
		change func(o *leadership.Observation, deleted *coordinationv1.Lease)
		want   bool
	}{
		"its holder serves":      {func(*leadership.Observation, *coordinationv1.Lease) {}, true},
		"its holder has crashed": {func(o *leadership.Observation, _ *coordinationv1.Lease) { fixture.Crash(o.Pods[0], "Error", "") }, false},
		"its holder stood down":  {func(o *leadership.Observation, _ *coordinationv1.Lease) { o.Snapshot.Tenure.Pod = "" }, false},
		"it names a standby": {func(_ *leadership.Observation, l *coordinationv1.Lease) {
			l.Spec.HolderIdentity = new(fixture.IdentityB)
		}, false},
		"it is blank": {func(_ *leadership.Observation, l *coordinationv1.Lease) { l.Spec.HolderIdentity = nil }, false},
		"it was another's": {func(_ *leadership.Observation, l *coordinationv1.Lease) {
			l.OwnerReferences[0].UID, l.OwnerReferences[0].Name = "other", "other"
		}, false},
		"a master has remade it": {func(o *leadership.Observation, l *coordinationv1.Lease) { o.Lease = l }, false},
		"the backend is deleted": {func(o *leadership.Observation, _ *coordinationv1.Lease) {
			o.Backend.DeletionTimestamp = new(metav1.NewTime(fixture.Later))
		}, false},
		"a supervisor is holding": {func(o *leadership.Observation, _ *coordinationv1.Lease) {
			o.Pods[0].Labels[leaderrender.LabelElection] = string(v1alpha1.ElectionSupervisor)
		}, false},
	} {
		o := fixture.Settled()
		deleted := o.Lease
		o.Lease = nil
		test.change(&o, deleted)
		if got := mayRestore(o, deleted); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
