//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

const mostOfTheWarmUp = 4 * time.Second

// failoverFleet has one backend for each way to lose a leader, so that all are tried at once.
// Only the last has its leaders on nodes that can be cut off.
type failoverFleet struct{ deleted, killed, cut *harness.Workload }

// lostLeader is a leader about to be lost, and a key that only it knows.
type lostLeader struct {
	*harness.Workload
	pod corev1.Pod
	key string
}

func replacesALostLeader(t *testing.T, mode v1alpha1.ElectionBackend) {
	deleted := newGuardedBackend(t, "deleted", mode, 1, harness.LeaderOn(env.StableNode))
	killed := newGuardedBackend(t, "killed", mode, 2, harness.LeaderOn(env.StableNode))
	cut := newGuardedBackend(t, "cut", mode, 3)
	fleet := failoverFleet{deleted.StartWorkload(t), killed.StartWorkload(t), cut.StartWorkload(t)}
	members := slices.Concat(deleted.MemberPods(t), killed.MemberPods(t), cut.MemberPods(t))

	t.Run("with the operator up", func(t *testing.T) {
		for _, lost := range fleet.loseLeaders(t) {
			lost.requireInStatus(t)
			lost.requireAnnounced(t)
		}
	})
	t.Run("with the operator down", func(t *testing.T) {
		fleet.cut.PrepareNodeLoss(t, fleet.cut.WaitServing(t).Spec.NodeName)
		// With no operator to correct it, a winner has only the quotas that its kubelet has delivered.
		for _, w := range []*harness.Workload{fleet.deleted, fleet.killed, fleet.cut} {
			ledgerDeliverPolicy(t, w.Backend, w.Binding.Domain)
		}
		env.StopOperator(t)
		losses := fleet.loseLeaders(t)
		env.StartOperator(t)
		for _, lost := range losses {
			lost.requireInStatus(t)
		}
	})
	t.Run("when its node is drained", func(t *testing.T) {
		lost := aboutToLose(t, fleet.cut)
		env.Drain(t, lost.pod.Spec.NodeName)
		lost.requireReplaced(t)
		lost.requireInStatus(t)
	})
	env.RequireUndisturbed(t, members...)
}

// loseLeaders returns once every backend takes writes again. The node stays cut off until the test ends.
func (f failoverFleet) loseLeaders(t *testing.T) []lostLeader {
	t.Helper()
	f.cut.PrepareNodeLoss(t, f.cut.WaitServing(t).Spec.NodeName)
	deleted, killed, cut := aboutToLose(t, f.deleted), aboutToLose(t, f.killed), aboutToLose(t, f.cut)

	env.CutNode(t, cut.pod.Spec.NodeName)
	env.KillContainer(t, killed.pod)
	env.DeletePod(t, deleted.pod)

	cut.requireFenced(t)
	losses := []lostLeader{deleted, killed, cut}
	for _, lost := range losses {
		lost.requireReplaced(t)
	}
	return losses
}

func aboutToLose(t *testing.T, w *harness.Workload) lostLeader {
	t.Helper()
	// Until a node that was cut off learns that its leader is deleted, that one campaigns, and may win for a moment.
	harness.Eventually(t, "the deposed leaders of "+w.Name+" to go", func() error {
		if slices.ContainsFunc(w.Masters(t), func(m harness.Master) bool { return m.Pod.DeletionTimestamp != nil }) {
			return errors.New("one still answers")
		}
		return nil
	})
	lost := lostLeader{Workload: w, pod: w.WaitSettled(t), key: harness.UniqueName("doomed")}
	w.Client.Put(t, lost.key, []byte(lost.key))
	w.Writer.Reset(t)
	return lost
}

func (l lostLeader) awaitOtherHolder(t *testing.T) {
	t.Helper()
	harness.Eventually(t, "another holder of the Lease", func() error {
		lease, err := l.Lease()
		if err == nil && (*lease.Spec.HolderIdentity == "" || strings.HasPrefix(*lease.Spec.HolderIdentity, l.pod.Status.PodIP+":")) {
			return fmt.Errorf("the holder is %q", *lease.Spec.HolderIdentity)
		}
		return err
	})
}

// requireFenced asks the cut-off leader, from its own node, as soon as another may serve. A supervisor may
// on winning the Lease. Mooncake warms up first, and its old leader needs a part of that time to stop.
func (l lostLeader) requireFenced(t *testing.T) {
	t.Helper()
	l.awaitOtherHolder(t)
	if l.Get(t).Leader().Election() == v1alpha1.ElectionKubernetes {
		time.Sleep(mostOfTheWarmUp)
	}
	health := env.NodeExec(t, l.pod.Spec.NodeName, "curl", "-sS", "--noproxy", "*", "-m", "10", "http://"+net.JoinHostPort(l.pod.Status.PodIP, "9003")+"/health")
	requireMentions(t, "the cut-off leader's /health", health, `"service_ready":false`)
}

func (l lostLeader) requireReplaced(t *testing.T) {
	t.Helper()
	l.WaitServing(t, l.pod)
	t.Logf("%s: writes resumed after a gap of %s", l.Name, l.Writer.WaitWriting(t).LongestGap)
	l.Client.RequireMissing(t, l.key)
	if quota := l.Quotas(t)[l.Binding.Domain]; quota != 32<<20 {
		t.Errorf("the new leader of %s grants %d bytes, want the Binding's 32Mi", l.Name, quota)
	}
}

func (l lostLeader) requireInStatus(t *testing.T) {
	t.Helper()
	leader := l.WaitServing(t, l.pod)
	l.Wait(t, "status.leader to name "+leader.Name, func(b *v1alpha1.KVCacheBackend) error {
		if got := b.Status.Leader; got == nil || got.Pod != leader.Name || got.Node != leader.Spec.NodeName ||
			got.Transitions != leaseTransitions(t, l.Backend) {
			return fmt.Errorf("it is %+v", got)
		}
		return nil
	})
	condition := l.WaitCondition(t, v1alpha1.ConditionElectionObserved, metav1.ConditionTrue, "LeaderChanged")
	requireMentions(t, "ElectionObserved", condition.Message, "DRAM")
}

func (l lostLeader) requireAnnounced(t *testing.T) {
	t.Helper()
	counted := regexp.MustCompile(`kvcache_operator_leader_changes_total\{backend="` + l.Name + `"\} [1-9]`)
	harness.Eventually(t, "an Event and a metric about the new leader of "+l.Name, func() error {
		events, err := env.Kube.CoreV1().Events("").List(t.Context(), metav1.ListOptions{
			FieldSelector: "reason=LeaderChanged,involvedObject.name=" + l.Name,
		})
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(events.Items, func(event corev1.Event) bool { return strings.Contains(event.Message, "DRAM") }) {
			return fmt.Errorf("none of %d Events tells of lost DRAM keys", len(events.Items))
		}
		if !counted.MatchString(env.OperatorMetrics(t)) {
			return fmt.Errorf("no metric matches %s", counted)
		}
		return nil
	})
}
