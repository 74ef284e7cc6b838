package rules_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/webhook/rules"
)

type teams struct{}

func (teams) NamespaceLabels(name string) (map[string]string, bool) {
	return map[string]string{"team": name}, true
}

func TestABindingIsToldWhatItDoesToOthersAndWhatItCannotHave(t *testing.T) {
	store, shared := backend(t, leader("")), pool(t, "shared", "dram", "4Gi")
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
	store.Spec.QuotaPolicy = v1alpha1.QuotaFair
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
