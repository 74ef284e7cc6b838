package integration

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	registrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
)

func TestTheAPIServerAcceptsEveryGoldenBackendAndItsMemberPods(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"minimal", "customized", "fabrics", "vendors", "disks"} {
		t.Run(name, func(t *testing.T) {
			text, err := os.ReadFile(filepath.Join(env.Root, "render", "testdata", "members", name+".in.yaml"))
			harness.Must(t, err)
			backend := &v1alpha1.KVCacheBackend{}
			harness.Must(t, yaml.UnmarshalStrict(text, backend))
			dryRun := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}}
			// Admission takes one transport at a time.
			for _, group := range backend.Groups() {
				single := backend.DeepCopy()
				single.Managed().Members = []v1alpha1.MemberGroup{group}
				_, err = env.KV.KVCacheV1alpha1().KVCacheBackends().Create(t.Context(), single, dryRun)
				harness.Must(t, err)
			}

			config := base.DefaultConfig()
			config.StoreNamespace = env.CreateNamespace(t)
			if name == "minimal" || name == "customized" {
				harness.Of(t, env.Kube.CoreV1().Namespaces()).Update(config.StoreNamespace, func(namespace *corev1.Namespace) {
					namespace.Labels["pod-security.kubernetes.io/enforce"] = "restricted"
				})
			}
			for _, set := range memberrender.DaemonSets(config, backend) {
				_, err := env.Kube.AppsV1().DaemonSets(set.Namespace).Create(t.Context(), set, dryRun)
				harness.Must(t, err)
				pod := &corev1.Pod{ObjectMeta: set.Spec.Template.ObjectMeta, Spec: set.Spec.Template.Spec}
				// These three name objects that only a real installation has.
				pod.Name, pod.Spec.ServiceAccountName, pod.Spec.PriorityClassName, pod.Spec.RuntimeClassName = set.Name, "", "", nil
				_, err = env.Kube.CoreV1().Pods(set.Namespace).Create(t.Context(), pod, dryRun)
				harness.Must(t, err)
			}
		})
	}
}

func membersAddSidecar(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	review.Response = &admissionv1.AdmissionResponse{
		UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
		Patch: []byte(`[{"op":"replace","path":"/spec/containers/0/image","value":"mirror/mooncake"},
			{"op":"add","path":"/spec/containers/-","value":{"name":"sidecar","image":"proxy"}}]`),
	}
	_ = json.NewEncoder(w).Encode(review)
}

func TestAWebhookThatAddsASidecarAndRewritesTheImageCausesNoRestartLoop(t *testing.T) {
	t.Parallel()
	server := httptest.NewTLSServer(http.HandlerFunc(membersAddSidecar))
	t.Cleanup(server.Close)
	backend := harness.NewBackend(harness.Name("sidecar"))
	selector := base.Selector(backend.Name, base.ComponentMember)
	harness.Of(t, env.Kube.AdmissionregistrationV1().MutatingWebhookConfigurations()).Create(&registrationv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: backend.Name},
		Webhooks: []registrationv1.MutatingWebhook{{
			Name: "sidecar.example.com", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(registrationv1.SideEffectClassNone),
			ClientConfig: registrationv1.WebhookClientConfig{
				URL: &server.URL, CABundle: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}),
			},
			ObjectSelector: &metav1.LabelSelector{MatchLabels: selector},
			Rules: []registrationv1.RuleWithOperations{{
				Operations: []registrationv1.OperationType{registrationv1.Create},
				Rule:       registrationv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
			}},
		}},
	})
	env.Backends(t).Create(backend)
	env.Backends(t).AwaitReady(backend.Name)

	// By now the webhook is surely in force, so the replacements meet it.
	env.Backends(t).Update(backend.Name, func(b *v1alpha1.KVCacheBackend) {
		b.Groups()[0].ExtraEnv = []corev1.EnvVar{{Name: "ROUND", Value: "2"}}
	})
	env.Backends(t).AwaitReady(backend.Name)
	settled := membersLiving(t, backend.Name)
	for _, pod := range settled {
		if len(pod.Spec.Containers) != 2 || pod.Spec.Containers[0].Image != "mirror/mooncake" {
			t.Fatalf("the webhook did not change %s", pod.Name)
		}
	}
	harness.Consistently(t, 3*time.Second, "the changed Pods to stay", membersKept(t, backend.Name, settled, 3))
}

func TestRefusedMemberPodsAreReportedInTheAPIServersWords(t *testing.T) {
	t.Parallel()
	backend := harness.NewBackend(harness.Name("refused"))
	backend.Groups()[0].PriorityClassName = "absent"
	env.Backends(t).Create(backend)
	env.Backends(t).Await(backend.Name, "the refusal", func(b *v1alpha1.KVCacheBackend) error {
		if b.Status.Phase != v1alpha1.PhaseDegraded || !strings.Contains(b.Status.PhaseMessage, "no PriorityClass with name absent") {
			return fmt.Errorf("%s: %s", b.Status.Phase, b.Status.PhaseMessage)
		}
		return nil
	})
	env.Backends(t).Update(backend.Name, func(b *v1alpha1.KVCacheBackend) { b.Groups()[0].PriorityClassName = "" })
	env.Backends(t).AwaitReady(backend.Name)
}
