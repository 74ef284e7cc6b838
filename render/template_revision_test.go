package render_test

import (
	"os"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/yaml"

	"github.com/kvcache-operator/kvcache-operator/render"
)

// releasedSets reads a golden file of template revision 1, which UPDATE_GOLDEN does not rewrite.
func releasedSets(t *testing.T, name string) (sets []*appsv1.DaemonSet, inUse map[render.Revision]bool) {
	t.Helper()
	text, err := os.ReadFile("testdata/members/" + name + ".golden.yaml")
	if err == nil {
		err = yaml.Unmarshal(text, &sets)
	}
	if err != nil {
		t.Fatal(err)
	}
	sets = slices.DeleteFunc(sets, func(set *appsv1.DaemonSet) bool { return set.Spec.Selector == nil })
	inUse = map[render.Revision]bool{}
	for _, set := range sets {
		inUse[render.RevisionOf(set.Spec.Template.Annotations)] = true
	}
	return sets, inUse
}

func TestRunningMembersKeepTemplateRevision1(t *testing.T) {
	for _, name := range memberCases {
		want, inUse := releasedSets(t, name)
		if diff := cmp.Diff(want, render.KeepMemberDaemonSets(render.DefaultConfig(), memberCase(t, name), inUse), cmp.Transformer("text", func(set *appsv1.DaemonSet) string {
			text, _ := yaml.Marshal(set)
			return string(text)
		})); diff != "" {
			t.Errorf("%s (-released +now):\n%s", name, diff)
		}
	}
}

func TestOnlyAGroupThatRestartsAnywayTakesTheLatestTemplate(t *testing.T) {
	_, inUse := releasedSets(t, "disks")
	backend := memberCase(t, "disks")
	backend.Groups()[0].CapacityPerMember = resource.MustParse("5Gi")
	backend.Groups()[1].NodeSelector = map[string]string{"another": "selector"}
	revisions := func() (all []int32) {
		for _, set := range render.KeepMemberDaemonSets(render.DefaultConfig(), backend, inUse) {
			inUse[render.RevisionOf(set.Spec.Template.Annotations)] = true
			all = append(all, render.TemplateRevisionOf(set))
		}
		return all
	}
	for range 2 {
		if got, want := revisions(), []int32{render.LatestTemplateRevision, 1, 1}; !slices.Equal(got, want) {
			t.Errorf("after the edit the groups have revisions %v, want %v", got, want)
		}
	}
	backend = memberCase(t, "disks")
	if got := revisions(); !slices.Equal(got, []int32{1, 1, 1}) {
		t.Errorf("with the edit undone under old Pods the groups have revisions %v, so those would restart", got)
	}
}
