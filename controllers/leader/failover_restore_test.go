package leader

import (
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render"
)

func TestADeletedLeaseIsRestoredOnlyForTheMasterThatLeads(t *testing.T) {
	for name, test := range map[string]struct {
		change func(v *view, deleted *coordinationv1.Lease)
		want   bool
	}{
		"its holder serves":      {func(*view, *coordinationv1.Lease) {}, true},
		"its holder has crashed": {func(v *view, _ *coordinationv1.Lease) { crash(v.pods[0], "Error", "") }, false},
		"its holder stood down":  {func(v *view, _ *coordinationv1.Lease) { v.snapshot.Tenure.Pod = "" }, false},
		"it names a standby":     {func(_ *view, l *coordinationv1.Lease) { l.Spec.HolderIdentity = new(identityB) }, false},
		"it is blank":            {func(_ *view, l *coordinationv1.Lease) { l.Spec.HolderIdentity = nil }, false},
		"it was another's": {func(_ *view, l *coordinationv1.Lease) {
			l.OwnerReferences[0].UID, l.OwnerReferences[0].Name = "other", "other"
		}, false},
		"a master has remade it": {func(v *view, l *coordinationv1.Lease) { v.lease = l }, false},
		"the backend is deleted": {func(v *view, _ *coordinationv1.Lease) { v.backend.DeletionTimestamp = new(metav1.NewTime(later)) }, false},
		"a supervisor is holding": {func(v *view, _ *coordinationv1.Lease) {
			v.pods[0].Labels[render.LabelElection] = string(v1alpha1.ElectionSupervisor)
		}, false},
	} {
		v := settledView()
		deleted := v.lease
		v.lease = nil
		test.change(&v, deleted)
		if got := v.mayRestore(deleted); got != test.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
