//go:build e2e

package e2e

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

// modeChange moves a backend between two modes, each at the most replicas that the tests give it.
type modeChange struct {
	*harness.Workload
	to v1alpha1.ElectionBackend
}

func replicasUnder(mode v1alpha1.ElectionBackend) int32 {
	if mode == v1alpha1.ElectionNone {
		return 1
	}
	return 3
}

// newChangingBackend picks an image that works in both modes.
func newChangingBackend(t *testing.T, from, to v1alpha1.ElectionBackend, options ...harness.BackendOption) *harness.Backend {
	t.Helper()
	image := env.Images.Store
	if from == v1alpha1.ElectionKubernetes || to == v1alpha1.ElectionKubernetes {
		image = env.Images.Lease
	}
	return newGuardedBackend(t, strings.ToLower(string(from[:3]+"-to-"+to[:3])), from, replicasUnder(from), append(options, harness.Image(image))...)
}

func (c modeChange) begin(t *testing.T, also ...harness.BackendOption) {
	t.Helper()
	c.Edit(t, func(b *v1alpha1.KVCacheBackend) {
		for _, option := range append(also, harness.Election(c.to, replicasUnder(c.to))) {
			option(b)
		}
	})
}

// requireHeld checks the first of the two steps: the new template, at one replica, under Recreate.
func (c modeChange) requireHeld(t *testing.T) {
	t.Helper()
	c.WaitCondition(t, v1alpha1.ConditionRolloutComplete, metav1.ConditionFalse, v1alpha1.ReasonReplicasPending)
	deployment, err := env.Kube.AppsV1().Deployments(harness.StoreNamespace).Get(t.Context(), base.LeaderName(c.Name), metav1.GetOptions{})
	if err != nil {
		t.Fatal(err)
	}
	spec := deployment.Spec
	if mode := spec.Template.Labels[leaderrender.LabelElection]; mode != string(c.to) || *spec.Replicas != 1 || spec.Strategy.Type != appsv1.RecreateDeploymentStrategyType {
		t.Errorf("%s has %d replicas of mode %s under %s, want one of %s under Recreate", c.Name, *spec.Replicas, mode, spec.Strategy.Type, c.to)
	}
}

func (c modeChange) requireDone(t *testing.T) {
	t.Helper()
	c.WaitCondition(t, v1alpha1.ConditionRolloutComplete, metav1.ConditionTrue, "")
	c.WaitSettled(t)
	for _, pod := range c.LeaderPods(t) {
		if mode := pod.Labels[leaderrender.LabelElection]; mode != string(c.to) {
			t.Errorf("%s runs under %s, want %s", pod.Name, mode, c.to)
		}
	}
	c.WaitReady(t)
}

// changesModeAndBack lets nothing slow the change down, so that the watch for two masters sees the real race.
func changesModeAndBack(t *testing.T, home, away v1alpha1.ElectionBackend) {
	w := newChangingBackend(t, home, away).StartWorkload(t)
	members := w.MemberPods(t)
	for _, change := range []modeChange{{w, away}, {w, home}} {
		change.begin(t)
		change.requireDone(t)
	}
	env.RequireUndisturbed(t, members...)
}

// changesModeWhileTheOperatorIsKilled goes from mode to each other one and the reverse, all at once.
// The old leaders' kubelet is frozen, so they serve on through the first step, and the new ones have another node.
func changesModeWhileTheOperatorIsKilled(t *testing.T, mode v1alpha1.ElectionBackend, others ...v1alpha1.ElectionBackend) {
	onOldNode, onNewNode := harness.LeaderOn(env.SpareNodes[0]), harness.LeaderOn(env.SpareNodes[1])
	var backends []*harness.Backend
	var targets []v1alpha1.ElectionBackend
	for _, other := range others {
		backends = append(backends, newChangingBackend(t, mode, other, onOldNode), newChangingBackend(t, other, mode, onOldNode))
		targets = append(targets, other, mode)
	}
	var changes []modeChange
	for i, backend := range backends {
		changes = append(changes, modeChange{backend.StartWorkload(t), targets[i]})
	}
	each := func(step func(modeChange, *testing.T)) {
		for _, change := range changes {
			step(change, t)
		}
	}

	thaw := env.FreezeKubelet(t, env.SpareNodes[0])
	each(func(c modeChange, t *testing.T) { c.begin(t, onNewNode) })
	env.KillOperator(t)
	each(modeChange.requireHeld)
	env.KillOperator(t)
	each(modeChange.requireHeld)
	thaw()
	env.KillOperator(t)
	each(modeChange.requireDone)
}

func TestMembersThatReadTheLeaseFollowItToNewMemory(t *testing.T) {
	t.Parallel()
	w := env.NewBackend(t, "lease", harness.Election(v1alpha1.ElectionKubernetes, 2), func(b *v1alpha1.KVCacheBackend) {
		b.Leader().MemberAddressing = v1alpha1.AddressingLease
	}).StartWorkload(t)
	leader, member := w.WaitSettled(t), w.MemberPods(t)[0]
	env.DeletePod(t, leader)
	w.WaitServing(t, leader)
	w.Writer.WaitWriting(t)
	env.RequireUndisturbed(t, member)
	requireMentions(t, "the member's log", env.Kubectl(t, "logs", "-n", member.Namespace, member.Name), "starting again with new memory and ports")
}
