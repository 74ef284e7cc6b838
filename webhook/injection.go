package webhook

import (
	"cmp"
	"context"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/webhook/rules"
)

// ledgerPatience is how long a Pod waits for a Binding that was applied a moment before it to get its tenant.
const ledgerPatience = decisionTimeout - time.Second

func (a *admitter) inject(ctx context.Context, request *admissionv1.AdmissionRequest) (verdict, error) {
	if request.Kind.Kind != "Pod" {
		return verdict{}, unexpectedKind(request)
	}
	pod, err := decode[corev1.Pod](request.Object.Raw)
	if err != nil || request.Operation != admissionv1.Create || pod.Labels[v1alpha1.LabelInject] != "true" {
		return verdict{}, err
	}
	var injected *corev1.Pod
	rule := func(v *view) rules.Result {
		injected = pod.DeepCopy()
		return rules.Rules{Config: a.config, View: v, Running: v, Namespaces: v, Tenants: v}.Inject(request.Namespace, injected)
	}
	result, err := a.evaluate(ctx, rule)
	for began := time.Now(); err == nil && result.Undecided && time.Since(began) < ledgerPatience; {
		time.Sleep(ledgerPatience / 30)
		result, err = a.evaluate(ctx, rule)
	}
	if err == nil {
		err = refusal(corev1.GroupName, "Pod", cmp.Or(pod.Name, pod.GenerateName), result)
	}
	if err != nil {
		return verdict{warnings: result.Warnings}, err
	}
	patch, err := patchOf(pod, func() { *pod = *injected })
	return verdict{patch: patch, warnings: result.Warnings}, err
}
