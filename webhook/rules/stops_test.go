package rules_test

import (
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/running"
	"github.com/kvcache-operator/kvcache-operator/webhook/rules"
)

// threeMembers returns a backend with three members of 4Gi, and rules under which it runs.
func threeMembers(t *testing.T, spec, used string, objects rules.Objects) (*v1alpha1.KVCacheBackend, rules.Rules) {
	old := backend(t, spec)
	old.Status.Capacity = &v1alpha1.Capacity{Total: resource.MustParse("12Gi"), Used: resource.MustParse(used), UsedText: used}
	store := running.Settled(base.DefaultConfig(), old)
	pods := &store.Groups[0].Pods
	*pods = append(*pods, (*pods)[0], (*pods)[0])
	return old, runs(among(objects), store)
}

func TestAnEditOfMembersWarnsOfWhatItWillReallyCost(t *testing.T) {
	const grown, old = "capacityPerMember: 8Gi", "image: 'm:0.3.12.post1', "
	for name, c := range map[string]struct {
		old, used, next string
		want            []string
	}{
		"room to spare":         {leader(""), "6Gi", managed("", grown), nil},
		"a full store":          {leader(""), "10Gi", managed("", grown), []string{"warn restarts the members...evict about 2.8Gi of the 10Gi"}},
		"smaller members":       {leader(""), "6Gi", managed("", "capacityPerMember: 2Gi"), []string{"warn evict about 2.4Gi"}},
		"all at once":           {leader(""), "1Gi", managed("", grown+", maxUnavailable: 100%"), []string{"warn will be lost, since no other member stays"}},
		"an old Mooncake":       {old + leader(""), "1Gi", old + managed("", grown), []string{"warn will be lost...before Mooncake 0.3.13"}},
		"a renamed group":       {leader(""), "1Gi", group("name: other"), nil},
		"one that is too small": {leader(""), "6Gi", group("name: other"), []string{"warn renaming group default stops its members...evict about 2.4Gi"}},
	} {
		t.Run(name, func(t *testing.T) {
			before, r := threeMembers(t, c.old, c.used, rules.Objects{})
			expect(t, r.Backend(backend(t, c.next), before), c.want...)
		})
	}
}

func TestShrinkingTheMembersBelowTheGuaranteesWarns(t *testing.T) {
	before, r := threeMembers(t, leader(""), "0", rules.Objects{
		Pools:    []*v1alpha1.KVCachePool{pool(t, "shared", "dram", "12Gi")},
		Bindings: []*v1alpha1.KVCachePoolBinding{binding(t, "a", "shared", "8Gi, guaranteed: 6Gi", "name: a")},
	})
	expect(t, r.Backend(backend(t, managed("", "capacityPerMember: 3Gi")), before))
	expect(t, r.Backend(backend(t, managed("", "capacityPerMember: 2Gi")), before), "warn will have 6Gi...guaranteed 6Gi")
}
