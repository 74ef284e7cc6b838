package integration

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
)

// childEdits is, for each kind of child, a JSON patch that leaves the word "tampered" in a rendered field.
var childEdits = map[string]string{
	"deployments":     `[{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "-tampered"}]`,
	"daemonsets":      `[{"op": "add", "path": "/spec/template/spec/containers/0/image", "value": "tampered"}]`,
	"services":        `[{"op": "add", "path": "/spec/selector/kvcache-operator.io~1component", "value": "tampered"}]`,
	"configmaps":      `[{"op": "add", "path": "/data/policy.yaml", "value": "tampered"}]`,
	"serviceaccounts": `[{"op": "add", "path": "/metadata/labels/app.kubernetes.io~1managed-by", "value": "tampered"}]`,
	"roles":           `[{"op": "add", "path": "/rules/0/verbs/-", "value": "tampered"}]`,
	"rolebindings":    `[{"op": "add", "path": "/subjects/-", "value": {"kind": "ServiceAccount", "name": "tampered"}}]`,
	"networkpolicies": `[{"op": "add", "path": "/spec/ingress/-", "value": {"from": [{"podSelector": {"matchLabels": {"a": "tampered"}}}]}}]`,
	"leases":          `[{"op": "add", "path": "/metadata/labels/kvcache-operator.io~1component", "value": "tampered"}]`,
}

func childClient(resource schema.GroupVersionResource) dynamic.ResourceInterface {
	return env.Dynamic.Resource(resource).Namespace(harness.StoreNamespace)
}

func childrenOf(t *testing.T, backend string, resource schema.GroupVersionResource) []unstructured.Unstructured {
	t.Helper()
	list, err := childClient(resource).List(t.Context(), metav1.ListOptions{LabelSelector: v1alpha1.LabelBackend + "=" + backend})
	harness.Must(t, err)
	return list.Items
}

// childrenFixture is a Ready backend that has children of every kind, for both roles.
func childrenFixture(t *testing.T, name string) *v1alpha1.KVCacheBackend {
	t.Helper()
	backend := harness.NewBackend(name)
	backend.Leader().MemberAddressing = v1alpha1.AddressingLease
	env.Backends(t).Create(backend)
	return env.Backends(t).AwaitReady(name)
}

// eachChild visits a backend's children, and requires at least one of each kind.
func eachChild(t *testing.T, backend string, visit func(resource schema.GroupVersionResource, child *unstructured.Unstructured)) {
	t.Helper()
	for _, resource := range harness.ChildResources {
		children := childrenOf(t, backend, resource)
		if len(children) == 0 {
			t.Errorf("the backend has no %s", resource.Resource)
		}
		for _, child := range children {
			visit(resource, &child)
		}
	}
}

func TestAHandEditOfAnyChildIsRepaired(t *testing.T) {
	t.Parallel()
	backend := childrenFixture(t, harness.Name("edited"))

	eachChild(t, backend.Name, func(resource schema.GroupVersionResource, child *unstructured.Unstructured) {
		client, edit := childClient(resource), []byte(childEdits[resource.Resource])
		_, err := client.Patch(t.Context(), child.GetName(), types.JSONPatchType, edit, metav1.PatchOptions{})
		harness.Must(t, err)
		harness.Eventually(t, "the repair of "+child.GetKind()+" "+child.GetName(), func() error {
			live, err := client.Get(t.Context(), child.GetName(), metav1.GetOptions{})
			if err == nil && (strings.Contains(fmt.Sprint(live.Object), "tampered") || live.GetUID() != child.GetUID()) {
				return fmt.Errorf("it is %v", live.Object)
			}
			return err
		})
	})
	env.Backends(t).AwaitReady(backend.Name)
}

func TestADeletedChildIsMadeAgain(t *testing.T) {
	t.Parallel()
	backend := childrenFixture(t, harness.Name("robbed"))

	eachChild(t, backend.Name, func(resource schema.GroupVersionResource, child *unstructured.Unstructured) {
		harness.Must(t, childClient(resource).Delete(t.Context(), child.GetName(), metav1.DeleteOptions{}))
		harness.Eventually(t, "a new "+child.GetKind()+" "+child.GetName(), func() error {
			live, err := childClient(resource).Get(t.Context(), child.GetName(), metav1.GetOptions{})
			if err == nil && (live.GetUID() == child.GetUID() || !metav1.IsControlledBy(live, backend)) {
				return fmt.Errorf("it has UID %s and owners %v", live.GetUID(), live.GetOwnerReferences())
			}
			return err
		})
	})
	env.Backends(t).AwaitReady(backend.Name)
	if most := env.Kubelet.MostServing(backend.Name); most != 1 {
		t.Errorf("%d masters served at once", most)
	}
}

func TestDeletingABackendRemovesAllThatItMade(t *testing.T) {
	t.Parallel()
	for _, policy := range []metav1.DeletionPropagation{metav1.DeletePropagationBackground, metav1.DeletePropagationForeground} {
		t.Run(string(policy), func(t *testing.T) {
			t.Parallel()
			backend := childrenFixture(t, harness.Name("deleted"))
			made := map[*unstructured.Unstructured]schema.GroupVersionResource{}
			eachChild(t, backend.Name, func(resource schema.GroupVersionResource, child *unstructured.Unstructured) { made[child] = resource })

			backends := env.KV.KVCacheV1alpha1().KVCacheBackends()
			harness.Must(t, backends.Delete(t.Context(), backend.Name, metav1.DeleteOptions{PropagationPolicy: &policy}))
			env.Backends(t).AwaitGone(backend.Name)

			if pods := len(env.Pods(t, backend.Name, "leader")) + len(env.Pods(t, backend.Name, "member")); pods > 0 {
				t.Errorf("%d Pods outlived the backend", pods)
			}
			for child, resource := range made {
				harness.Eventually(t, child.GetKind()+" "+child.GetName()+" to be gone", func() error {
					if _, err := childClient(resource).Get(t.Context(), child.GetName(), metav1.GetOptions{}); !apierrors.IsNotFound(err) {
						return errors.Join(errors.New("it is still there"), err)
					}
					return nil
				})
			}
		})
	}
}
