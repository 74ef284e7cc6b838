package rules_test

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/yaml"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/running"
	"github.com/kvcache-operator/kvcache-operator/webhook/rules"
)

func parse[T any](tb testing.TB, document string) *T {
	tb.Helper()
	object := new(T)
	if err := yaml.UnmarshalStrict([]byte(document), object); err != nil {
		tb.Fatalf("%s: %v", document, err)
	}
	return object
}

// backend is named dram. spec is the inside of a YAML flow mapping, as are the other arguments here.
func backend(tb testing.TB, spec string) *v1alpha1.KVCacheBackend {
	return parse[v1alpha1.KVCacheBackend](tb, "{metadata: {name: dram}, spec: {"+spec+"}}")
}

func managed(leader string, groups ...string) string {
	return "connection: {managed: {leader: {" + leader + "}, members: [{" + strings.Join(groups, "}, {") + "}]}}"
}

const sized = "capacityPerMember: 4Gi"

func leader(fields string) string { return managed(fields, sized) }

func group(fields string) string { return managed("", sized+", "+fields) }

func pool(tb testing.TB, name, backend, total string) *v1alpha1.KVCachePool {
	return parse[v1alpha1.KVCachePool](tb, "{metadata: {name: "+name+"}, spec: {backends: ["+backend+"], quota: {total: "+total+"}}}")
}

func binding(tb testing.TB, namespace, pool, ceiling, domain string) *v1alpha1.KVCachePoolBinding {
	return parse[v1alpha1.KVCachePoolBinding](tb, "{metadata: {name: chat, namespace: "+namespace+"}, spec: {poolRef: {name: "+pool+
		"}, quota: {ceiling: "+ceiling+"}, domain: {"+domain+"}}}")
}

func among(objects rules.Objects) rules.Rules {
	return rules.Rules{Config: base.DefaultConfig(), View: objects}
}

var alone = among(rules.Objects{})

// expect wants one finding for each entry of want, in order. An entry starts with "refuse" or
// "warn", and the rest is pieces of the text, separated by "...".
func expect(t *testing.T, result rules.Result, want ...string) {
	t.Helper()
	var got []string
	for _, fault := range result.Faults {
		got = append(got, "refuse "+fault.Error())
	}
	for _, warning := range result.Warnings {
		got = append(got, "warn "+warning)
	}
	matches := len(got) == len(want)
	for i := 0; matches && i < len(got); i++ {
		kind, pieces, _ := strings.Cut(want[i], " ")
		matches = strings.HasPrefix(got[i], kind)
		for piece := range strings.SplitSeq(pieces, "...") {
			matches = matches && strings.Contains(got[i], piece)
		}
	}
	if !matches {
		t.Errorf("got\n\t%s\nwant\n\t%s", strings.Join(got, "\n\t"), strings.Join(want, "\n\t"))
	}
}

// cluster has every backend run one store, and every Binding the same engines.
type cluster struct {
	store   running.Store
	engines []*corev1.Pod
}

func (c cluster) Store(*v1alpha1.KVCacheBackend) running.Store       { return c.store }
func (c cluster) Engines(*v1alpha1.KVCachePoolBinding) []*corev1.Pod { return c.engines }
func (cluster) Nodes(*v1alpha1.MemberGroup) (sets.Set[string], bool) { return sets.New(""), true }

func runs(r rules.Rules, store running.Store, engines ...*corev1.Pod) rules.Rules {
	r.Running = cluster{store, engines}
	return r
}
