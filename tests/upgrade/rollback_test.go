//go:build upgrade

package upgrade

import (
	"encoding/json"
	"errors"
	"maps"
	"path/filepath"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness/controlplane"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness/process"
)

func TestGoingBackIsRefusedBeforeAnythingChanges(t *testing.T) {
	tools, err := process.Tools("helm", "helm3")
	harness.Must(t, err)
	root, err := process.Root()
	harness.Must(t, err)
	for _, program := range []string{"helm", "helm3"} {
		t.Run(program, func(t *testing.T) {
			plane, err := controlplane.Start(t.TempDir(), "nobody")
			harness.Must(t, err)
			t.Cleanup(plane.Stop)
			kube := kubernetes.NewForConfigOrDie(plane.Config)
			helm := func(verb string, args ...string) error {
				_, err := process.Output(filepath.Join(tools, program),
					append([]string{verb, harness.OperatorName, "--kubeconfig=" + plane.Kubeconfig, "--namespace=" + harness.Namespace}, args...)...)
				return err
			}
			chart := func(source string) string { return filepath.Join(source, "manifests", "chart") }
			harness.Must(t, helm("install", chart(releaseOf(t, 1)), "--create-namespace", "--set=image.tag=first"))
			harness.Must(t, helm("upgrade", chart(releaseOf(t, 2)), "--set=image.tag=second"))
			harness.Must(t, helm("upgrade", chart(root), "--set=image.tag=third"))
			harness.Must(t, helm("upgrade", chart(root), "--set=image.tag=fourth"))
			awaitPolicy(t, kube, true)
			harness.Must(t, helm("rollback", "3"))

			before := installed(t, kube)
			for _, attempt := range [][]string{{"rollback", "2"}, {"rollback", "2"}, {"upgrade", chart(releaseOf(t, 2))}, {"rollback", "1"}, {"rollback", "1"}} {
				if err := helm(attempt[0], attempt[1]); err == nil || !strings.Contains(err.Error(), "Going back") {
					t.Fatalf("helm %s: %v", attempt, err)
				}
				if now := installed(t, kube); !maps.Equal(now, before) {
					t.Fatalf("after helm %s the objects' versions are %v, and they were %v", attempt, now, before)
				}
			}
			harness.Must(t, helm("upgrade", chart(root), "--set=image.tag=fifth"))

			harness.Of(t, kube.AdmissionregistrationV1().ValidatingAdmissionPolicyBindings()).Delete("kvcache-operator-downgrade")
			awaitPolicy(t, kube, false)
			harness.Must(t, helm("rollback", "2"))
		})
	}
}

func awaitPolicy(t *testing.T, kube kubernetes.Interface, inForce bool) {
	t.Helper()
	harness.Eventually(t, "the API server to load its policies", func() error {
		_, err := kube.AppsV1().Deployments(harness.Namespace).Patch(t.Context(), harness.OperatorName, types.MergePatchType,
			[]byte(`{"metadata":{"labels":{"app.kubernetes.io/version":"dev"}}}`), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
		if apierrors.IsForbidden(err) != inForce {
			return errors.Join(errors.New("it has not"), err)
		}
		return nil
	})
}

// installed returns the resource version of each object of the chart's, by its path.
func installed(t *testing.T, kube kubernetes.Interface) map[string]string {
	t.Helper()
	versions := map[string]string{}
	for _, kind := range []string{
		"/apis/apiextensions.k8s.io/v1/customresourcedefinitions", "/apis/apps/v1/deployments", "/api/v1/services",
		"/apis/rbac.authorization.k8s.io/v1/roles", "/apis/rbac.authorization.k8s.io/v1/clusterroles",
		"/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations", "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations",
		"/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies", "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings",
	} {
		text, err := kube.Discovery().RESTClient().Get().AbsPath(kind).Param("labelSelector", base.LabelName+"="+harness.OperatorName).DoRaw(t.Context())
		harness.Must(t, err)
		var list metav1.PartialObjectMetadataList
		if harness.Must(t, json.Unmarshal(text, &list)); len(list.Items) == 0 {
			t.Fatalf("there are no %s", kind)
		}
		for _, item := range list.Items {
			versions[kind+"/"+item.Namespace+"/"+item.Name] = item.ResourceVersion
		}
	}
	return versions
}
