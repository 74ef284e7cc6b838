package webhook

import (
	"context"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/webhook/rules"
)

func (a *admitter) validate(ctx context.Context, request *admissionv1.AdmissionRequest) (verdict, error) {
	switch request.Kind.Kind {
	case v1alpha1.KindBackend:
		if request.Operation == admissionv1.Delete {
			return verdict{}, a.guardForegroundDeletion(ctx, request)
		}
		return validateObject(ctx, a, request, rules.Rules.Backend)
	case v1alpha1.KindPool:
		return validateObject(ctx, a, request, rules.Rules.Pool)
	case v1alpha1.KindBinding:
		return validateObject(ctx, a, request, rules.Rules.Binding)
	case "Scale":
		return a.validateScale(ctx, request)
	}
	return verdict{}, unexpectedKind(request)
}

func validateObject[T any](ctx context.Context, a *admitter, request *admissionv1.AdmissionRequest,
	rule func(r rules.Rules, object, old *T) rules.Result,
) (verdict, error) {
	object, old, err := decodeVersions[T](request)
	if err != nil {
		return verdict{}, err
	}
	result, err := a.evaluate(ctx, func(v *view) rules.Result {
		return rule(rules.Rules{Config: a.config, View: v, Running: v, Namespaces: v}, object, old)
	})
	if err != nil {
		return verdict{}, err
	}
	return verdict{warnings: result.Warnings}, refusal(v1alpha1.GroupName, request.Kind.Kind, request.Name, result)
}

// validateScale reads the backend live, since a Scale does not carry the election mode.
func (a *admitter) validateScale(ctx context.Context, request *admissionv1.AdmissionRequest) (verdict, error) {
	scale, err := decode[autoscalingv1.Scale](request.Object.Raw)
	if err != nil {
		return verdict{}, err
	}
	backend, err := a.client.KVCacheV1alpha1().KVCacheBackends().Get(ctx, request.Name, metav1.GetOptions{})
	if err != nil {
		return verdict{}, fmt.Errorf("read the backend to be scaled: %w", err)
	}
	return verdict{}, refusal(v1alpha1.GroupName, v1alpha1.KindBackend, request.Name, rules.Scale(backend, scale.Spec.Replicas))
}

// refusal gives a result's faults in one answer, or nil if it has none.
func refusal(group, kind, name string, result rules.Result) error {
	if len(result.Faults) == 0 {
		return nil
	}
	return apierrors.NewInvalid(schema.GroupKind{Group: group, Kind: kind}, name, result.Brief().Faults)
}

func unexpectedKind(request *admissionv1.AdmissionRequest) error {
	return apierrors.NewBadRequest(fmt.Sprintf("this webhook does not handle kind %q; check its configuration's rules", request.Kind.Kind))
}
