package webhook

import (
	"context"
	"slices"

	applypatch "gopkg.in/evanphx/json-patch.v4"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/webhook/rules"
)

func (a *admitter) setDefaults(ctx context.Context, request *admissionv1.AdmissionRequest) (verdict, error) {
	switch request.Kind.Kind {
	case v1alpha1.KindBackend:
		if err := a.awaitCaches(ctx); err != nil {
			return verdict{}, err
		}
		return defaultObject(request, func(backend, old *v1alpha1.KVCacheBackend) {
			if old == nil && backend.Spec.Image == "" {
				backend.Spec.Image = a.adoptedImage(backend)
			}
			rules.Rules{Config: a.config, Running: &view{admitter: a, ctx: ctx}}.DefaultBackend(backend, old)
		})
	case v1alpha1.KindPool:
		return defaultObject(request, func(_, _ *v1alpha1.KVCachePool) {})
	case v1alpha1.KindBinding:
		return defaultObject(request, func(binding, _ *v1alpha1.KVCachePoolBinding) { binding.Spec.SetDefaults() })
	}
	return verdict{}, unexpectedKind(request)
}

// defaultObject also gives a new object its finalizer, which saves the handlers a write. It runs
// before the schema's validation, and passes a malformed object on to that for the better message.
func defaultObject[T any, P interface {
	*T
	metav1.Object
}](request *admissionv1.AdmissionRequest, setDefaults func(object, old P)) (verdict, error) {
	object, old, malformed := decodeVersions[T](request)
	if malformed != nil {
		return verdict{}, nil
	}
	// They are most of a small object, and only slow the comparison down.
	managers := P(object).GetManagedFields()
	P(object).SetManagedFields(nil)
	patch, err := patchOf(object, func() {
		P(object).SetManagedFields(managers)
		setDefaults(object, old)
		P(object).SetManagedFields(nil)
		if meta := P(object); old == nil && !slices.Contains(meta.GetFinalizers(), v1alpha1.Finalizer) {
			meta.SetFinalizers(append(meta.GetFinalizers(), v1alpha1.Finalizer))
		}
	})
	if err != nil || !applies(patch, request.Object.Raw) {
		return verdict{}, err
	}
	return verdict{patch: patch}, nil
}

// applies is false for an empty patch, and for one under a required field that the object lacks.
func applies(patch, object []byte) bool {
	operations, err := applypatch.DecodePatch(patch)
	if err == nil {
		_, err = operations.Apply(object)
	}
	return err == nil
}
