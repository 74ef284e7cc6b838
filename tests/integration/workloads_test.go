package integration

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
)

// workloadWarnings applies a workload of each kind as a dry run, which must succeed, and returns each one's warnings.
func workloadWarnings(t *testing.T, namespace string, meta metav1.ObjectMeta, pod *corev1.Pod) map[string]string {
	t.Helper()
	var warnings admissionWarnings
	config := rest.CopyConfig(env.Config)
	config.WarningHandlerWithContext = &warnings
	kube, all := kubernetes.NewForConfigOrDie(config), map[string]string{}
	note := func(kind string) func(any, error) {
		return func(_ any, err error) {
			harness.Must(t, err)
			all[kind], warnings = strings.Join(warnings, "\n"), nil
		}
	}
	meta.Name = "engine"
	template := corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "a"}, Annotations: pod.Annotations}, Spec: pod.Spec}
	for key, value := range pod.Labels {
		template.Labels[key] = value
	}
	selector := &metav1.LabelSelector{MatchLabels: map[string]string{"app": "a"}}
	note("Deployment")(kube.AppsV1().Deployments(namespace).Create(t.Context(),
		&appsv1.Deployment{ObjectMeta: meta, Spec: appsv1.DeploymentSpec{Selector: selector, Template: template}}, admissionDryRun))
	note("StatefulSet")(kube.AppsV1().StatefulSets(namespace).Create(t.Context(),
		&appsv1.StatefulSet{ObjectMeta: meta, Spec: appsv1.StatefulSetSpec{Selector: selector, Template: template}}, admissionDryRun))
	job := batchv1.JobSpec{Template: template}
	job.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	note("Job")(kube.BatchV1().Jobs(namespace).Create(t.Context(), &batchv1.Job{ObjectMeta: meta, Spec: job}, admissionDryRun))
	note("CronJob")(kube.BatchV1().CronJobs(namespace).Create(t.Context(),
		&batchv1.CronJob{ObjectMeta: meta, Spec: batchv1.CronJobSpec{Schedule: "@daily", JobTemplate: batchv1.JobTemplateSpec{Spec: job}}}, admissionDryRun))
	return all
}

func TestAWorkloadIsWarnedOfWhatItsPodsWillMeet(t *testing.T) {
	t.Parallel()
	namespace := env.CreateNamespace(t)
	backend := env.Backends(t).Create(admissionBackend(v1alpha1.ElectionKubernetes))
	env.Pools(t).Create(harness.NewPool(backend.Name, backend.Name, "1Gi"))
	binding := harness.NewBinding(namespace, "chat", backend.Name, "1Gi")
	binding.Spec.KeyScope = v1alpha1.KeyScopeModel
	env.Bindings(t, namespace).Create(binding)

	for want, mistake := range map[string]func(workload *metav1.ObjectMeta, pod *corev1.Pod){
		"":                                  func(*metav1.ObjectMeta, *corev1.Pod) {},
		"will be refused: spec.":            func(_ *metav1.ObjectMeta, pod *corev1.Pod) { pod.Annotations[v1alpha1.AnnotationBinding] = "none" },
		"the container starts vLLM":         func(_ *metav1.ObjectMeta, pod *corev1.Pod) { pod.Annotations[v1alpha1.AnnotationEngine] = "SGLang" },
		"did you mean":                      func(_ *metav1.ObjectMeta, pod *corev1.Pod) { pod.Annotations[v1alpha1.AnnotationRole+"s"] = "Decode" },
		"no cache will be used without the": func(_ *metav1.ObjectMeta, pod *corev1.Pod) { pod.Labels = nil },
		"move them to spec.": func(workload *metav1.ObjectMeta, pod *corev1.Pod) {
			*workload, pod.ObjectMeta = pod.ObjectMeta, *workload
		},
	} {
		workload, pod := metav1.ObjectMeta{}, injectionPod("vLLM")
		pod.Spec.Containers[0].Args = []string{"vllm", "serve", "qwen"}
		mistake(&workload, pod)
		// The check gives up after two seconds, which a busy machine can exceed.
		harness.Eventually(t, "the warning "+want, func() error {
			for kind, got := range workloadWarnings(t, namespace, workload, pod) {
				if !strings.Contains(got, want) || want == "" && got != "" {
					return fmt.Errorf("the %s drew %q", kind, got)
				}
			}
			return nil
		})
	}
}

func TestWorkloadsAreAppliedWhileTheOperatorIsDown(t *testing.T) {
	namespace := env.CreateNamespace(t)
	env.Operator.Stop(t)
	for kind, got := range workloadWarnings(t, namespace, metav1.ObjectMeta{}, injectionPod("vLLM")) {
		if got != "" {
			t.Errorf("the %s drew %q", kind, got)
		}
	}
	_, err := env.Kube.CoreV1().Pods(namespace).Create(t.Context(), injectionPod("vLLM"), admissionDryRun)
	if err == nil || !strings.Contains(err.Error(), "inject.kvcache-operator.io") {
		t.Errorf("by default a Pod waits for the webhook, but got %v", err)
	}
}
