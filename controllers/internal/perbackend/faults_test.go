package perbackend

import (
	"errors"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/children"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

func TestAFaultHoldsForOneSpecOfOneObject(t *testing.T) {
	var faults Faults
	backend := &v1alpha1.KVCacheBackend{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "first", Generation: 1}}
	faults.Record(backend, &children.ForeignError{Kind: "Service", Name: "a-leader"})
	if problem, known := faults.Of(backend); !known || problem.Reason != children.ReasonForeignObject {
		t.Errorf("got %v, known %t", problem, known)
	}
	edited, remade := backend.DeepCopy(), backend.DeepCopy()
	edited.Generation, remade.UID = 2, "second"
	for name, other := range map[string]*v1alpha1.KVCacheBackend{"edited": edited, "made again": remade} {
		if problem, known := faults.Of(other); known || problem.Reason != "" {
			t.Errorf("%s: got %v, known %t", name, problem, known)
		}
	}
}

func TestOnlyAChangedOutcomeIsAnnounced(t *testing.T) {
	var faults Faults
	calls := 0
	faults.Watch(func(string) { calls++ })
	backend := &v1alpha1.KVCacheBackend{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: "first", Generation: 1}}
	for i, step := range []struct {
		err  error
		want int
	}{{nil, 1}, {nil, 1}, {errors.New("timeout"), 1}, {&children.ForeignError{}, 2}, {&children.ForeignError{}, 2}, {nil, 3}} {
		if faults.Record(backend, step.err); calls != step.want {
			t.Errorf("after pass %d: %d calls, want %d", i, calls, step.want)
		}
	}
}
