package perbackend

import (
	"k8s.io/apimachinery/pkg/types"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/children"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/diagnose"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// Faults carries the outcome of one handler's latest pass over each backend to the handler that writes status.
type Faults struct {
	outcomes Map[outcome]
	notify   func(backend string)
}

// outcome holds for one spec of one object, so that a fault does not outlive the edit that mends it.
type outcome struct {
	uid        types.UID
	generation int64
	problem    diagnose.Problem
}

// Watch names the function to call when a backend's outcome changes. It must be called before any pass runs.
func (f *Faults) Watch(notify func(backend string)) { f.notify = notify }

// Record notes how a pass ended. Only an error that a user has to mend counts as a fault.
func (f *Faults) Record(backend *v1alpha1.KVCacheBackend, err error) {
	next := outcome{uid: backend.UID, generation: backend.Generation}
	if reason := children.Fault(err); reason != "" {
		next.problem = diagnose.Problem{Reason: reason, Message: err.Error()}
	}
	if f.outcomes.Set(backend.Name, next) != next && f.notify != nil {
		f.notify(backend.Name)
	}
}

// Of returns a backend's fault, which is zero if it has none. known is false until a pass has seen its present spec.
func (f *Faults) Of(backend *v1alpha1.KVCacheBackend) (_ diagnose.Problem, known bool) {
	last := f.outcomes.Get(backend.Name)
	if last.uid != backend.UID || last.generation != backend.Generation {
		return diagnose.Problem{}, false
	}
	return last.problem, true
}

// Forget drops the outcome of a backend that has gone.
func (f *Faults) Forget(backend string) { f.outcomes.Delete(backend) }
