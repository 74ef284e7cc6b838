package integration

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
)

func injectionPod(engine string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name:        "engine",
			Labels:      map[string]string{v1alpha1.LabelInject: "true"},
			Annotations: map[string]string{v1alpha1.AnnotationBinding: "chat", v1alpha1.AnnotationEngine: engine},
		},
		Spec: corev1.PodSpec{SecurityContext: base.RestrictedPod(), Containers: []corev1.Container{{
			Name: "main", Image: "localhost/engine", Args: []string{"serve"}, SecurityContext: base.RestrictedContainer(),
		}}},
	}
}

func TestInjectedPodsAreValidAndWaitForNoStore(t *testing.T) {
	t.Parallel()
	namespace := env.CreateNamespace(t)
	create := func(pod *corev1.Pod) (*corev1.Pod, error) {
		return env.Kube.CoreV1().Pods(namespace).Create(t.Context(), pod, admissionDryRun)
	}
	_, err := create(injectionPod("vLLM"))
	admissionRefused(t, err, v1alpha1.AnnotationBinding, "create it first")

	// The backend has no member, so its Binding never becomes Ready.
	backend := env.Backends(t).Create(admissionBackend(v1alpha1.ElectionKubernetes))
	env.Pools(t).Create(harness.NewPool(backend.Name, backend.Name, "1Gi"))
	env.Bindings(t, namespace).Create(harness.NewBinding(namespace, "chat", backend.Name, "1Gi"))

	for engine, want := range map[string]string{"vllm": `"tenant_id":"chat.`, "SGLang": "--hicache-storage-backend", "GENERIC": "MOONCAKE_TENANT_ID"} {
		injected, err := create(injectionPod(engine))
		harness.Must(t, err)
		if text := injected.String(); !strings.Contains(text, want) || !strings.Contains(text, base.LeaderName(backend.Name)) {
			t.Errorf("%s lacks %s or the leader's address", text, want)
		}
		copied := injectionPod(engine)
		copied.Annotations, copied.Spec = injected.Annotations, injected.Spec
		again, err := create(copied)
		harness.Must(t, err)
		if diff := cmp.Diff(injected.Spec, again.Spec); diff != "" {
			t.Errorf("a copy of an injected %s Pod was changed:\n%s", engine, diff)
		}
	}

	wrapped := injectionPod("vLLM")
	wrapped.Spec.Containers[0].Command = []string{"sh", "-c"}
	_, err = create(wrapped)
	admissionRefused(t, err, "spec.containers[0].args[0]", "no command of the script starts vLLM")
}
