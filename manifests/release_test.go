package manifests

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness/controlplane"
)

func TestAReleaseUpgradesItsCRDsAndLeavesThemWhenUninstalled(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"helm", "helm3"} {
		t.Run(program, func(t *testing.T) { requireReleaseCycle(t, program) })
	}
}

func requireReleaseCycle(t *testing.T, program string) {
	plane, err := controlplane.Start(t.TempDir(), "nobody")
	harness.Must(t, err)
	t.Cleanup(plane.Stop)
	kube := kubernetes.NewForConfigOrDie(plane.Config)
	helm := func(verb string, args ...string) {
		t.Helper()
		common := []string{verb, harness.OperatorName, "--kubeconfig=" + plane.Kubeconfig, "--namespace=" + harness.Namespace}
		_, err := run(t, program, append(common, args...)...)
		harness.Must(t, err)
	}
	storedCRD := func() []byte {
		t.Helper()
		crd, err := kube.RESTClient().Get().
			AbsPath("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/kvcachepools.kvcache-operator.io").DoRaw(t.Context())
		harness.Must(t, err)
		return crd
	}

	helm("install", "chart", "--create-namespace")
	requireOperatorPodIsRestricted(t, kube)

	rewriteSelectors(t, kube)
	helm("upgrade", chartWithShortName(t, "nextpool"))
	if !bytes.Contains(storedCRD(), []byte("nextpool")) {
		t.Error("helm upgrade left the old CRD")
	}

	helm("uninstall")
	if bytes.Contains(storedCRD(), []byte("deletionTimestamp")) {
		t.Error("helm uninstall deleted a CRD")
	}
	if harness.Of(t, kube.CoreV1().Namespaces()).Get(harness.StoreNamespace).DeletionTimestamp != nil {
		t.Error("helm uninstall deleted the store namespace")
	}
	_, err = kube.AdmissionregistrationV1().ValidatingWebhookConfigurations().Get(t.Context(), harness.OperatorName, metav1.GetOptions{})
	if !apierrors.IsNotFound(err) {
		t.Errorf("helm uninstall left a webhook that nothing serves (error: %v)", err)
	}

	helm("install", "chart")
	if bytes.Contains(storedCRD(), []byte("nextpool")) {
		t.Error("a new release did not take over the CRD that the last one left")
	}
}

// rewriteSelectors stands in for AKS's admissions enforcer, which takes over each webhook's namespaceSelector.
func rewriteSelectors(t *testing.T, kube kubernetes.Interface) {
	t.Helper()
	patch := []byte(`[{"op": "add", "path": "/webhooks/2/namespaceSelector",
		"value": {"matchExpressions": [{"key": "control-plane", "operator": "DoesNotExist"}]}}]`)
	configurations := kube.AdmissionregistrationV1().MutatingWebhookConfigurations()
	patched, err := configurations.Patch(t.Context(), harness.OperatorName, types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: "admissionsenforcer"})
	harness.Must(t, err)
	if name := patched.Webhooks[2].Name; name != "inject.kvcache-operator.io" {
		t.Fatalf("the patch went to %s", name)
	}
}

func chartWithShortName(t *testing.T, shortName string) string {
	t.Helper()
	chart := t.TempDir()
	harness.Must(t, os.CopyFS(chart, os.DirFS("chart")))
	path := filepath.Join(chart, "files", "crds", "kvcache-operator.io_kvcachepools.yaml")
	crd, err := os.ReadFile(path)
	harness.Must(t, err)
	harness.Must(t, os.WriteFile(path, bytes.Replace(crd, []byte("- kvcp\n"), []byte("- "+shortName+"\n"), 1), 0o600))
	return chart
}

func requireOperatorPodIsRestricted(t *testing.T, kube kubernetes.Interface) {
	t.Helper()
	harness.Of(t, kube.CoreV1().Namespaces()).Update(harness.Namespace, func(namespace *corev1.Namespace) {
		namespace.Labels["pod-security.kubernetes.io/enforce"] = "restricted"
	})
	template := harness.Of(t, kube.AppsV1().Deployments(harness.Namespace)).Get(harness.OperatorName).Spec.Template
	admit := func(spec corev1.PodSpec) error {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "operator", Labels: template.Labels}, Spec: spec}
		_, err := kube.CoreV1().Pods(harness.Namespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	lax := template.Spec
	lax.SecurityContext = nil
	harness.Eventually(t, "Pod Security to be enforced", func() error {
		if err := admit(lax); !apierrors.IsForbidden(err) {
			return errors.Join(errors.New("a Pod without a security context is not forbidden"), err)
		}
		return nil
	})
	harness.Must(t, admit(template.Spec))
}
