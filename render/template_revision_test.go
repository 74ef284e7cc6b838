package render_test

import (
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

// releasedSets reads a golden file of template revision 1, which UPDATE_GOLDEN does not rewrite.
func releasedSets(t *testing.T, name string) (sets []*appsv1.DaemonSet, inUse map[memberrender.Revision]bool) {
	t.Helper()
	text, err := os.ReadFile("testdata/members/" + name + ".golden.yaml")
	if err == nil {
		err = yaml.Unmarshal(text, &sets)
	}
	if err != nil {
		t.Fatal(err)
	}
	sets = slices.DeleteFunc(sets, func(set *appsv1.DaemonSet) bool { return set.Spec.Selector == nil })
	inUse = map[memberrender.Revision]bool{}
	for _, set := range sets {
		inUse[memberrender.RevisionOf(set.Spec.Template.Annotations)] = true
	}
	return sets, inUse
}

func TestRunningMembersKeepTemplateRevision1(t *testing.T) {
	for _, name := range memberCases {
		want, inUse := releasedSets(t, name)
		if diff := cmp.Diff(want, memberrender.KeepDaemonSets(base.DefaultConfig(), memberCase(t, name), inUse), cmp.Transformer("text", func(set *appsv1.DaemonSet) string {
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
		for _, set := range memberrender.KeepDaemonSets(base.DefaultConfig(), backend, inUse) {
			inUse[memberrender.RevisionOf(set.Spec.Template.Annotations)] = true
			all = append(all, base.TemplateRevisionOf(set))
		}
		return all
	}
	for range 2 {
		if got, want := revisions(), []int32{base.LatestTemplateRevision, 1, 1}; !slices.Equal(got, want) {
			t.Errorf("after the edit the groups have revisions %v, want %v", got, want)
		}
	}
	backend = memberCase(t, "disks")
	if got := revisions(); !slices.Equal(got, []int32{1, 1, 1}) {
		t.Errorf("with the edit undone under old Pods the groups have revisions %v, so those would restart", got)
	}
}

func TestARunningLeaderKeepsTemplateRevision1UntilItRestartsAnyway(t *testing.T) {
	cfg := base.DefaultConfig()
	cfg.SupervisorPullSecrets = []string{"operator", "store"}
	for _, name := range leaderCases {
		released, err := os.ReadFile("testdata/leader/" + name + ".golden.yaml")
		var objects []metav1.PartialObjectMetadata
		if err := errors.Join(err, yaml.Unmarshal(released, &objects)); err != nil {
			t.Fatal(err)
		}
		backend, live := leaderCase(t, name), &appsv1.Deployment{ObjectMeta: objects[len(objects)-1].ObjectMeta}
		got, _ := yaml.Marshal(leaderrender.Children(leaderrender.KeepSupervisor(cfg, backend, live), backend))
		if diff := cmp.Diff(string(released), string(got)); diff != "" {
			t.Errorf("%s (-released +now):\n%s", name, diff)
		}
		backend.Spec.Image = "other"
		if next := leaderrender.Deployment(leaderrender.KeepSupervisor(cfg, backend, live), backend); base.TemplateRevisionOf(next) != base.LatestTemplateRevision {
			t.Errorf("%s: an edit leaves it at revision %d", name, base.TemplateRevisionOf(next))
		}
	}
}

func TestAutoscalersAreAskedToLeaveStorePodsAloneUnlessTheUserSaysOtherwise(t *testing.T) {
	const key = "karpenter.sh/do-not-disrupt"
	cfg, before := base.DefaultConfig(), memberCase(t, "minimal").Defaulted()
	for given, want := range map[string]string{"": "true", "true": "true", "false": "false"} {
		backend := before.DeepCopy()
		if given != "" {
			backend.Leader().PodMetadata = &v1alpha1.PodMetadata{Annotations: map[string]string{key: given}}
			backend.Groups()[0].PodMetadata = backend.Leader().PodMetadata
		}
		leader, member := leaderrender.Deployment(cfg, backend).Spec.Template, memberrender.DaemonSets(cfg, backend)[0].Spec.Template
		if leader.Annotations[key] != want || member.Annotations[key] != want {
			t.Errorf("given %q, the leader has %v and a member %v", given, leader.Annotations, member.Annotations)
		}
		// Spelling the default out restarts Pods of revision 1.
		if edited := given != ""; leaderrender.Restarts(cfg, before, backend) != edited || (len(memberrender.RestartedGroups(cfg, before, backend)) > 0) != edited {
			t.Errorf("given %q, the restarts are misjudged", given)
		}
	}
}
