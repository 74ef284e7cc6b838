package integration

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/kvcache-operator/kvcache-operator/crds/client/clientset"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
)

var admissionDryRun = metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldValidation: metav1.FieldValidationStrict}

// admissionBackend selects no node, so that it costs the test cluster no member.
func admissionBackend(election v1alpha1.ElectionBackend) *v1alpha1.KVCacheBackend {
	backend := harness.NewBackend(harness.Name("admission"))
	backend.Leader().ElectionBackend = election
	backend.Groups()[0].NodeSelector = map[string]string{"no": "node"}
	return backend
}

// admissionManifest is a backend as a user writes it, with connection as its spec.connection.
func admissionManifest(name, connection string) string {
	return fmt.Sprintf("apiVersion: kvcache-operator.io/v1alpha1\nkind: KVCacheBackend\nmetadata: {name: %s}\nspec: {connection: %s}", name, connection)
}

// admissionSubmit sends a manifest as a dry run, and returns what the API server would have stored.
func admissionSubmit[T any](t *testing.T, manifest string) (*T, error) {
	t.Helper()
	objects, err := harness.Decode([]byte(manifest))
	harness.Must(t, err)
	stored, err := env.Create(t.Context(), objects[0], admissionDryRun)
	if err != nil {
		return nil, err
	}
	typed := new(T)
	return typed, runtime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, typed)
}

func admissionRefused(t *testing.T, err error, pieces ...string) {
	t.Helper()
	if err == nil || slices.ContainsFunc(pieces, func(piece string) bool { return !strings.Contains(err.Error(), piece) }) {
		t.Errorf("got error %v, want a refusal with %q", err, pieces)
	}
}

type admissionWarnings []string

func (w *admissionWarnings) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	// An update that meets a conflict is sent again, and warned of again.
	*w = slices.Compact(append(*w, text))
}

func scaleBackend(t *testing.T, name string, replicas int) error {
	return env.KV.KVCacheV1alpha1().RESTClient().Patch(types.MergePatchType).Resource(v1alpha1.ResourceBackends).Name(name).
		SubResource("scale").Body(fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas)).Do(t.Context()).Error()
}

func TestAdmissionRefusesNoneWithThreeReplicas(t *testing.T) {
	t.Parallel()
	api := env.KV.KVCacheV1alpha1().KVCacheBackends()
	three := admissionBackend(v1alpha1.ElectionNone)
	three.Leader().Replicas = new(int32(3))
	_, err := api.Create(t.Context(), three, admissionDryRun)
	admissionRefused(t, err, "leader.replicas", "electionBackend None")

	name := env.Backends(t).Create(admissionBackend(v1alpha1.ElectionNone)).Name
	admissionRefused(t, scaleBackend(t, name, 3), "leader.replicas", "electionBackend None")

	env.Backends(t).Update(name, func(b *v1alpha1.KVCacheBackend) { b.Leader().ElectionBackend = v1alpha1.ElectionKubernetes })
	harness.Must(t, scaleBackend(t, name, 3))
	admissionRefused(t, scaleBackend(t, name, 6), "less than or equal to 5")
	if got := env.Backends(t).Get(name).Leader().ReplicaCount(); got != 3 {
		t.Errorf("scaled to %d replicas, want 3", got)
	}
}

func TestAdmissionNamesEveryFaultOfAManifest(t *testing.T) {
	t.Parallel()
	for connection, want := range map[string][]string{
		"{managed: {leader: {highAvailability: {}}, members: [{capacityPerMember: 1Gi}]}}": {`unknown field "spec.connection.managed.leader.highAvailability"`},
		"{managed: {members: [{capacityPerMember: 4GB}]}}":                                 {"members[0].capacityPerMember", `"4GB"`},
		"{managed: {members: [{capacityPerMember: '1e-999999999'}]}}":                      {"members[0].capacityPerMember"},
		"{managed: {members: [{}]}}":                                                       {"members[0].capacityPerMember: Required"},
		"{managed: {members: [{capacityPerMember: 1Gi}, {capacityPerMember: 2Gi}]}}":       {"members[1]: Duplicate"},
		"{managed: {}}": {"members: Required"},
		"{}":            {"spec.connection: Required"},
		"{managed: {leader: {extraArgs: [--enable-snapshot, -noenable_ha]}, members: [{capacityPerMember: 512m}]}}": {
			"extraArgs[0]", "extraArgs[1]", "did you mean 512Mi?",
		},
	} {
		_, err := admissionSubmit[v1alpha1.KVCacheBackend](t, admissionManifest("faulty", connection))
		admissionRefused(t, err, want...)
	}
}

func TestAdmissionWarnsOfARestartAndKeepsTheImage(t *testing.T) {
	t.Parallel()
	var warnings admissionWarnings
	config := rest.CopyConfig(env.Config)
	config.WarningHandlerWithContext = &warnings
	backends := harness.Of(t, clientset.NewForConfigOrDie(config).KVCacheV1alpha1().KVCacheBackends())
	backend := admissionBackend(v1alpha1.ElectionKubernetes)
	backend.Spec.Image, backend.Leader().Handover = "localhost/mooncake:0.3.13", v1alpha1.HandoverNone
	backends.Create(backend)
	backends.AwaitCondition(backend.Name, v1alpha1.ConditionLeaderAvailable, metav1.ConditionTrue, "")
	env.AwaitQuiet(t, backend.Name, time.Second)

	edited := backends.Update(backend.Name, func(b *v1alpha1.KVCacheBackend) { b.Spec.Image, b.Leader().Replicas = "", new(int32(2)) })
	if edited.Spec.Image != backend.Spec.Image || len(warnings) > 0 {
		t.Errorf("scaling without naming the image gave image %q and warnings %q", edited.Spec.Image, warnings)
	}
	backends.Update(backend.Name, func(b *v1alpha1.KVCacheBackend) { b.Leader().ExtraArgs = []string{"-client_ttl=20"} })
	if diff := cmp.Diff(admissionWarnings{"this change restarts the leader: the whole DRAM cache will be lost"}, warnings); diff != "" {
		t.Errorf("warnings (-want +got):\n%s", diff)
	}
}

func TestAdmissionJudgesABindingByItsNeighbours(t *testing.T) {
	t.Parallel()
	backend := env.Backends(t).Create(admissionBackend(v1alpha1.ElectionKubernetes))
	pool := env.Pools(t).Create(harness.NewPool(backend.Name, backend.Name, "1Gi"))
	first, second := env.CreateNamespace(t), env.CreateNamespace(t)
	env.Bindings(t, first).Create(harness.NewBinding(first, "chat", pool.Name, "1Gi"))
	env.Bindings(t, first).AwaitCondition("chat", v1alpha1.ConditionDomainExclusive, metav1.ConditionTrue, "")

	create := func(name, ceiling string) error {
		_, err := env.KV.KVCacheV1alpha1().KVCachePoolBindings(second).Create(t.Context(), harness.NewBinding(second, name, pool.Name, ceiling), admissionDryRun)
		return err
	}
	admissionRefused(t, create("chat", "2Gi"), "spec.domain.name", first+"/chat", "spec.quota.ceiling")
	env.Pools(t).Update(pool.Name, func(p *v1alpha1.KVCachePool) { p.Spec.Quota.Total = resource.MustParse("2Gi") })
	harness.Must(t, create("other", "2Gi"))

	_, err := env.Backends(t).TryUpdate(backend.Name, func(b *v1alpha1.KVCacheBackend) { b.Leader().MultiTenancy = new(false) })
	admissionRefused(t, err, "leader.multiTenancy", first+"/chat")
}

func TestAdmissionBeingDownHoldsUpNoFinalizerAndNoUnrelatedPod(t *testing.T) {
	namespace := env.CreateNamespace(t)
	backend := env.Backends(t).Create(admissionBackend(v1alpha1.ElectionKubernetes))
	pool := env.Pools(t).Create(harness.NewPool(backend.Name, backend.Name, "1Gi"))
	binding := env.Bindings(t, namespace).Create(harness.NewBinding(namespace, "chat", pool.Name, "1Gi"))
	env.Operator.Stop(t)

	_, err := env.Pools(t).TryUpdate(pool.Name, func(p *v1alpha1.KVCachePool) { p.Spec.Quota.Total = resource.MustParse("2Gi") })
	admissionRefused(t, err, "failed calling webhook")
	admissionForceDelete(t, env.Bindings(t, namespace), binding)
	admissionForceDelete(t, env.Pools(t), pool)
	admissionForceDelete(t, env.Backends(t), backend)

	pod := injectionPod("Generic")
	_, err = env.Kube.CoreV1().Pods(namespace).Create(t.Context(), pod, admissionDryRun)
	admissionRefused(t, err, "failed calling webhook")
	for _, exempt := range []string{metav1.NamespaceSystem, harness.Namespace} {
		_, err = env.Kube.CoreV1().Pods(exempt).Create(t.Context(), pod, admissionDryRun)
		harness.Must(t, err)
	}
	pod.Labels = nil
	_, err = env.Kube.CoreV1().Pods(namespace).Create(t.Context(), pod, admissionDryRun)
	harness.Must(t, err)
}

func admissionForceDelete[T metav1.Object](t *testing.T, objects harness.Objects[T], created T) {
	t.Helper()
	if !slices.Contains(created.GetFinalizers(), v1alpha1.Finalizer) {
		t.Errorf("the %T was created with finalizers %q", created, created.GetFinalizers())
	}
	objects.Delete(created.GetName())
	objects.Update(created.GetName(), func(object T) { object.SetFinalizers(nil) })
	objects.AwaitGone(created.GetName())
}
