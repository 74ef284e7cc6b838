package rules_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
	"github.com/kvcache-operator/kvcache-operator/webhook/rules"
)

type teams struct{}

func (teams) NamespaceLabels(name string) (map[string]string, bool) {
	return map[string]string{"team": name}, true
}

func TestABindingIsToldWhatItDoesToOthersAndWhatItCannotHave(t *testing.T) {
	store, shared := backend(t, leader("")), pool(t, "shared", "dram", "4Gi")
	store.Spec.QuotaPolicy = v1alpha1.QuotaProportional
	store.Status.Capacity = &v1alpha1.Capacity{Total: resource.MustParse("4Gi")}
	first := binding(t, "a", "shared", "3Gi", "name: a")
	r := among(rules.Objects{Backends: []*v1alpha1.KVCacheBackend{store}, Pools: []*v1alpha1.KVCachePool{shared}, Bindings: []*v1alpha1.KVCachePoolBinding{first}})
	r.Namespaces = teams{}
	asking := func(quota string) *v1alpha1.KVCachePoolBinding { return binding(t, "b", "shared", quota, "name: b") }

	expect(t, r.Binding(asking("1Gi"), nil))
	expect(t, r.Binding(asking("2Gi"), nil), "warn cuts the grants of 1 other Bindings by 20%")
	expect(t, r.Binding(asking("2Gi"), asking("3Gi")))
	expect(t, r.Binding(asking("1Gi, guaranteed: 1Gi"), nil), "warn guaranteed...quotaPolicy to Fair")
	expect(t, r.Binding(asking("1Gi, guaranteed: 2Gi"), nil), "refuse guaranteed...above the ceiling")
	store.Spec.QuotaPolicy = ""
	expect(t, r.Binding(asking("4Gi, guaranteed: 1Gi"), nil))

	open := shared.DeepCopy()
	shared.Spec.AllowedNamespaces = &metav1.LabelSelector{MatchLabels: map[string]string{"team": "c"}}
	expect(t, r.Pool(shared, open), "warn a/chat...keep their quota")
	expect(t, r.Binding(asking("1Gi"), nil), "refuse team=c...label namespace b")
	expect(t, r.Binding(asking("2Gi"), asking("1Gi")), "refuse team=c")
	expect(t, r.Binding(asking("1Gi"), asking("2Gi")))
	shared.Spec.AllowedNamespaces = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: "team", Operator: "In"}}}
	expect(t, r.Pool(shared, open), "refuse allowedNamespaces")
}

type secrets struct{}

func (secrets) Tenant(_, public string) string {
	return tenants.Find(`"qwen.aaaa.bbbbbbbbbbbbbbbb"`, public)
}

func TestAPodIsToldATenantOnlyInANamespaceThatMayUseIt(t *testing.T) {
	const tenant = "qwen.aaaa.bbbbbbbbbbbbbbbb"
	objects := world(t, leader(""))
	shared := objects.Bindings[0]
	shared.Spec.SharedWith = []string{"dev", "barred", "new"}
	shared.Status = v1alpha1.BindingStatus{Claim: v1alpha1.ClaimHeld, Tenant: tenants.Public(tenant), SharedWith: []string{"dev"}}
	objects.Pools[0].Spec.AllowedNamespaces = parse[metav1.LabelSelector](t, "matchExpressions: [{key: team, operator: NotIn, values: [barred]}]")
	r := among(objects)
	r.Namespaces, r.Tenants = teams{}, secrets{}
	try := func(namespace, name, own string, want ...string) {
		t.Helper()
		pod := parse[corev1.Pod](t, fmt.Sprintf(`{metadata: {annotations: {kvcache-operator.io/binding: %q, kvcache-operator.io/engine: Generic}},
  spec: {containers: [{name: main, env: [{name: MOONCAKE_TENANT_ID, value: %q}]}]}}`, name, own))
		result := r.Inject(namespace, pod)
		expect(t, result, want...)
		told := slices.Contains(pod.Spec.Containers[0].Env, corev1.EnvVar{Name: "MOONCAKE_TENANT_ID", Value: tenant})
		if told != (len(want) == 0) || strings.Contains(fmt.Sprint(result), tenant) {
			t.Errorf("%s in %s got %v and %v", name, namespace, pod.Spec.Containers[0].Env, result)
		}
	}
	try("team-a", "chat", "qwen")
	try("team-a", "team-a/chat", tenants.New("qwen"))
	try("team-a", "chat", "llama", "refuse the Binding needs qwen.aaaa;")
	try("dev", "team-a/chat", "qwen")
	try("dev", "chat", "qwen", "refuse dev has no KVCachePoolBinding")
	try("other", "team-a/chat", "qwen", "refuse shares no KVCachePoolBinding of this name with other")
	try("other", "team-a/absent", "qwen", "refuse shares no KVCachePoolBinding of this name with other")
	try("barred", "team-a/chat", "qwen", "refuse allows only namespaces")
	try("new", "team-a/chat", "qwen", "refuse yet to give")
	try("dev", "/chat", "qwen", "refuse Required")
	try("dev", "team-a/chat/x", "qwen", "refuse chat/x")
	shared.Status.Tenant = "qwen.cccc"
	try("team-a", "chat", "qwen", "refuse yet to give")
	objects.Pools[0].Spec.AllowedNamespaces.MatchExpressions[0].Values[0] = "team-a"
	try("team-a", "chat", "qwen", "refuse allows only namespaces")
}

func TestEndingAShareSaysWhatItMayCost(t *testing.T) {
	objects := world(t, leader(""))
	old := objects.Bindings[0]
	next := old.DeepCopy()
	old.Spec.SharedWith, old.Status = []string{"dev"}, v1alpha1.BindingStatus{Tenant: "qwen.aaaa", SharedWith: []string{"dev"}}
	expect(t, among(objects).Binding(old, old))
	expect(t, among(objects).Binding(next, old), "warn if it ever gets another Binding")
	objects.Bindings = append(objects.Bindings, binding(t, "dev", "spare", "1Gi", "name: own"))
	objects.Bindings[1].UID = "own"
	expect(t, among(objects).Binding(next, old), "warn can still reach the store...keys are lost")
}
