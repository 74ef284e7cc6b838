package children

import (
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/client/clientset/fake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

func backendAt(generation int64) *v1alpha1.KVCacheBackend {
	return &v1alpha1.KVCacheBackend{ObjectMeta: metav1.ObjectMeta{Name: "dram", UID: "new", Generation: generation}}
}

func TestAStaleSpecIsNotConfirmed(t *testing.T) {
	c := &Children{backends: fake.NewSimpleClientset(backendAt(2)).KVCacheV1alpha1().KVCacheBackends()}
	namesake, deleted := backendAt(2), backendAt(2)
	namesake.UID, deleted.Name = "old", "gone"
	for _, stale := range []*v1alpha1.KVCacheBackend{backendAt(1), namesake, deleted} {
		if err := c.ConfirmSpec(t.Context(), stale); !apierrors.IsConflict(err) {
			t.Errorf("%+v gave %v", stale.ObjectMeta, err)
		}
	}
	if err := c.ConfirmSpec(t.Context(), backendAt(2)); err != nil {
		t.Error(err)
	}
}

func TestOnlyABackendsOwnChildWithoutALivingOwnerIsAdoptable(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*metav1.ObjectMeta)
		want   bool
	}{
		"an orphan":         {func(m *metav1.ObjectMeta) { m.OwnerReferences = nil }, true},
		"a dead namesake's": {func(m *metav1.ObjectMeta) { m.OwnerReferences[0].UID = "old" }, true},
		"its own":           {func(*metav1.ObjectMeta) {}, false},
		"another kind's":    {func(m *metav1.ObjectMeta) { m.OwnerReferences[0].UID, m.OwnerReferences[0].Kind = "old", "Other" }, false},
		"without labels":    {func(m *metav1.ObjectMeta) { m.OwnerReferences, m.Labels = nil, nil }, false},
		"being deleted":     {func(m *metav1.ObjectMeta) { m.OwnerReferences, m.DeletionTimestamp = nil, new(metav1.Now()) }, false},
	} {
		child := base.DefaultConfig().Meta(backendAt(1), "dram-leader", base.ComponentLeader)
		if test.change(&child); Adoptable(&child, backendAt(1)) != test.want {
			t.Errorf("wrong about %s", name)
		}
	}
}
