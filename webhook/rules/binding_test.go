package rules_test

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/webhook/rules"
)

// world has pools shared and spare on backend dram, and a pool on a missing backend. team-a holds domain qwen.
func world(tb testing.TB, spec string) rules.Objects {
	return rules.Objects{
		Backends: []*v1alpha1.KVCacheBackend{backend(tb, spec)},
		Pools:    []*v1alpha1.KVCachePool{pool(tb, "shared", "dram", "16Gi"), pool(tb, "spare", "dram", "1Gi"), pool(tb, "orphan", "absent", "1Gi")},
		Bindings: []*v1alpha1.KVCachePoolBinding{binding(tb, "team-a", "shared", "8Gi", "name: qwen")},
	}
}

func TestANewBindingIsJudgedAgainstItsPoolAndNeighbours(t *testing.T) {
	objects := world(t, leader(""))
	objects.Backends[0].Status.Ledger = &v1alpha1.LedgerStatus{Retired: []v1alpha1.Domain{{Name: "old", BlockSize: 16, DType: "fp8"}}}
	for _, c := range []struct {
		binding *v1alpha1.KVCachePoolBinding
		want    []string
	}{
		{binding(t, "team-b", "shared", "16Gi", "name: llama"), nil},
		{binding(t, "team-a", "shared", "8Gi", "name: qwen"), nil},
		{binding(t, "team-b", "shared", "1Gi", "name: old, blockSize: 64, dtype: fp8"), nil},
		{binding(t, "team-b", "spare", "1Gi", "name: qwen"), []string{`refuse spec.domain.name..."qwen"...team-a/chat`}},
		{binding(t, "team-b", "orphan", "1Gi", "name: qwen"), []string{`warn KVCacheBackend "absent"`}},
		{binding(t, "team-b", "later", "1Ti", "name: qwen"), []string{`warn no KVCachePool "later"`}},
		{binding(t, "team-b", "shared", "17Gi", "dtype: AUTO"), []string{"refuse spec.domain.dtype", "refuse spec.quota.ceiling...16Gi"}},
		{binding(t, "team-b", "shared", "512m", ""), []string{"refuse did you mean 512Mi?"}},
		{binding(t, "team-b", "a/b", "1Gi", ""), []string{"refuse spec.poolRef.name"}},
	} {
		expect(t, among(objects).Binding(c.binding, nil), c.want...)
	}
}

func TestABackendWithoutALedgerTakesOneBinding(t *testing.T) {
	externalWorld := world(t, external("a:1", "a:2"))
	second := binding(t, "team-b", "spare", "1Gi", "name: llama")
	expect(t, among(externalWorld).Binding(second, nil))
	externalWorld.Backends[0].Status.OneKeySpace = true
	for _, objects := range []rules.Objects{world(t, leader("multiTenancy: false")), externalWorld} {
		expect(t, among(objects).Binding(second, nil), "refuse team-a/chat...multiTenancy: true")
		objects.Bindings = nil
		expect(t, among(objects).Binding(second, nil), "warn not enforced")
	}
}

func TestABackendTakesNoMoreThanItsLimitOfBindings(t *testing.T) {
	objects := world(t, leader(""))
	next := func() *v1alpha1.KVCachePoolBinding {
		name := fmt.Sprint("d", len(objects.Bindings))
		return binding(t, name, "spare", "1Gi", "name: "+name)
	}
	for len(objects.Bindings) < v1alpha1.MaxBindingsPerBackend-1 {
		objects.Bindings = append(objects.Bindings, next())
	}
	expect(t, among(objects).Binding(next(), nil))
	objects.Bindings = append(objects.Bindings, next())
	expect(t, among(objects).Binding(next(), nil), "refuse limit of 2000")
}

func TestOnlyTheCeilingOfABindingChanges(t *testing.T) {
	r, old := among(world(t, leader(""))), binding(t, "team-b", "spare", "2Gi", "name: qwen, blockSize: 64")
	expect(t, r.Binding(old, old))
	expect(t, r.Binding(binding(t, "team-b", "spare", "1Gi", "name: qwen, blockSize: 64"), old))
	expect(t, r.Binding(binding(t, "team-b", "spare", "3Gi", "name: qwen, blockSize: 64"), old), "refuse ceiling")
	expect(t, r.Binding(binding(t, "team-b", "shared", "2Gi", "dtype: fp8"), old),
		"refuse poolRef.name", "refuse domain.name", "refuse domain.blockSize", "refuse domain.dtype")
}

func TestAPoolWaitsForItsBackendAndKeepsIt(t *testing.T) {
	r, old := among(world(t, leader(""))), pool(t, "shared", "dram", "16Gi")
	expect(t, r.Pool(old, nil))
	expect(t, r.Pool(pool(t, "new", "absent", "1Gi"), nil), `warn no KVCacheBackend "absent"`)
	expect(t, r.Pool(pool(t, "new", "dram", "1Ki"), nil), "refuse spec.quota.total")
	expect(t, r.Pool(pool(t, "shared", "other", "16Gi"), old), "refuse spec.backends[0]...cannot be changed")
	expect(t, r.Pool(pool(t, "shared", "dram", "4Gi"), old), "warn below the ceiling of 1")
}

func TestInjectionNeedsABindingThatHoldsItsDomainButNoHealthyStore(t *testing.T) {
	rival := func(claim v1alpha1.Claim) func(*rules.Objects) {
		return func(o *rules.Objects) {
			other := o.Bindings[0].DeepCopy()
			other.Namespace, o.Bindings[0].Status.Claim = "team-b", claim
			o.Bindings = append(o.Bindings, other)
		}
	}
	for _, c := range []struct {
		edit func(*rules.Objects)
		want []string
	}{
		{func(o *rules.Objects) { o.Bindings[0].Status.Phase = v1alpha1.PhaseError }, nil},
		{rival(v1alpha1.ClaimHeld), nil},
		{rival(v1alpha1.ClaimRefused), []string{"refuse does not hold its domain"}},
		{func(o *rules.Objects) { o.Bindings[0].Namespace = "team-b" }, []string{"refuse /binding]...team-a has no KVCachePoolBinding"}},
		{func(o *rules.Objects) { o.Bindings[0].DeletionTimestamp = &metav1.Time{} }, []string{"refuse being deleted"}},
		{func(o *rules.Objects) { o.Pools = nil }, []string{`refuse KVCachePool "shared"`}},
		{func(o *rules.Objects) { o.Backends = nil }, []string{`refuse KVCacheBackend "dram"`}},
	} {
		objects := world(t, leader(""))
		c.edit(&objects)
		pod := parse[corev1.Pod](t, `{metadata: {annotations: {kvcache-operator.io/binding: chat, kvcache-operator.io/engine: Generic}},
  spec: {containers: [{name: main}]}}`)
		expect(t, among(objects).Inject("team-a", pod), c.want...)
	}
	expect(t, alone.Inject("team-a", parse[corev1.Pod](t, "spec: {containers: [{name: main}]}")), "refuse /binding]: Required", "refuse /engine]: Required")
}
