package leader

import (
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

func TestADeletedLeaseIsRestoredOnlyForTheMasterThatLeads(t *testing.T) {
	for name, test := range map[string]struct {
		change func(o *observation, deleted *coordinationv1.Lease)
		want   bool
	}{
		"its holder serves":      {func(*observation, *coordinationv1.Lease) {}, true},
		"its holder has crashed": {func(o *observation, _ *coordinationv1.Lease) { crash(o.pods[0], "Error", "") }, false},
		"its holder stood down":  {func(o *observation, _ *coordinationv1.Lease) { o.snapshot.Tenure.Pod = "" }, false},
		"it names a standby":     {func(_ *observation, l *coordinationv1.Lease) { l.Spec.HolderIdentity = new(identityB) }, false},
		"it is blank":            {func(_ *observation, l *coordinationv1.Lease) { l.Spec.HolderIdentity = nil }, false},
		"it was another's": {func(_ *observation, l *coordinationv1.Lease) {
			l.OwnerReferences[0].UID, l.OwnerReferences[0].Name = "other", "other"
		}, false},
		"a master has remade it": {func(o *observation, l *coordinationv1.Lease) { o.lease = l }, false},
		"the backend is deleted": {func(o *observation, _ *coordinationv1.Lease) {
			o.backend.DeletionTimestamp = new(metav1.NewTime(later))
		}, false},
		"a supervisor is holding": {func(o *observation, _ *coordinationv1.Lease) {
			o.pods[0].Labels[leaderrender.LabelElection] = string(v1alpha1.ElectionSupervisor)
		}, false},
	} {
		o := settledObservation()
		deleted := o.lease
		o.lease = nil
		test.change(&o, deleted)
		if got := o.mayRestore(deleted); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
