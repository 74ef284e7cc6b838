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

func TestARunningLeaderKeepsTemplateRevision1UntilItRestartsAnyway(t *testing.T) {
	cfg := render.DefaultConfig()
	cfg.SupervisorPullSecrets = []string{"operator", "store"}
	for _, name := range leaderCases {
		released, err := os.ReadFile("testdata/leader/" + name + ".golden.yaml")
		var objects []metav1.PartialObjectMetadata
		if err := errors.Join(err, yaml.Unmarshal(released, &objects)); err != nil {
			t.Fatal(err)
		}
		backend, live := leaderCase(t, name), &appsv1.Deployment{ObjectMeta: objects[len(objects)-1].ObjectMeta}
		got, _ := yaml.Marshal(render.Leader(render.KeepSupervisor(cfg, backend, live), backend))
		if diff := cmp.Diff(string(released), string(got)); diff != "" {
			t.Errorf("%s (-released +now):\n%s", name, diff)
		}
		backend.Spec.Image = "other"
		if next := render.LeaderDeployment(render.KeepSupervisor(cfg, backend, live), backend); render.TemplateRevisionOf(next) != render.LatestTemplateRevision {
			t.Errorf("%s: an edit leaves it at revision %d", name, render.TemplateRevisionOf(next))
		}
	}
}

func TestAutoscalersAreAskedToLeaveStorePodsAloneUnlessTheUserSaysOtherwise(t *testing.T) {
	const key = "karpenter.sh/do-not-disrupt"
	cfg, before := render.DefaultConfig(), memberCase(t, "minimal").Defaulted()
	for given, want := range map[string]string{"": "true", "true": "true", "false": "false"} {
		backend := before.DeepCopy()
		if given != "" {
			backend.Leader().PodMetadata = &v1alpha1.PodMetadata{Annotations: map[string]string{key: given}}
			backend.Groups()[0].PodMetadata = backend.Leader().PodMetadata
		}
		leader, member := render.LeaderDeployment(cfg, backend).Spec.Template, render.MemberDaemonSets(cfg, backend)[0].Spec.Template
		if leader.Annotations[key] != want || member.Annotations[key] != want {
			t.Errorf("given %q, the leader has %v and a member %v", given, leader.Annotations, member.Annotations)
		}
		// Spelling the default out restarts Pods of revision 1.
		if edited := given != ""; render.LeaderRestarts(cfg, before, backend) != edited || (len(render.RestartedGroups(cfg, before, backend)) > 0) != edited {
			t.Errorf("given %q, the restarts are misjudged", given)
		}
	}
}
