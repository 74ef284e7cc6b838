//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

func TestSupervisorScalesWithoutARestart(t *testing.T) {
	t.Parallel()
	scalesWithoutARestart(t, v1alpha1.ElectionSupervisor)
}

func TestSupervisorLosesNoKeyWhenTheLeaseIsDeleted(t *testing.T) {
	t.Parallel()
	survivesLeaseDeletion(t, v1alpha1.ElectionSupervisor, 3)
}

func TestSupervisorRollsStandbysFirstAndOutlivesBadTemplates(t *testing.T) {
	t.Parallel()
	rollsStandbysFirst(t, v1alpha1.ElectionSupervisor)
}

func TestSupervisorModeChangesAreGuarded(t *testing.T) {
	t.Parallel()
	changesModeAndBack(t, v1alpha1.ElectionNone, v1alpha1.ElectionSupervisor)
}

func TestSupervisorModeChangesStayGuardedWhenTheOperatorIsKilled(t *testing.T) {
	changesModeWhileTheOperatorIsKilled(t, v1alpha1.ElectionSupervisor, v1alpha1.ElectionNone, v1alpha1.ElectionKubernetes)
}

func TestSupervisorFencesAndReplacesALostLeader(t *testing.T) {
	replacesALostLeader(t, v1alpha1.ElectionSupervisor)
}

func TestSupervisorNamesTheFieldForAnImageWithoutMultiTenancy(t *testing.T) {
	t.Parallel()
	recoversFromAnImageWithoutMultiTenancy(t, v1alpha1.ElectionSupervisor)
}

func TestSupervisorIsOfferedForAnImageWithoutLeaseSupport(t *testing.T) {
	t.Parallel()
	recoversFromAnImageWithoutLeaseSupport(t, v1alpha1.ElectionSupervisor)

	backend := &v1alpha1.KVCacheBackend{ObjectMeta: metav1.ObjectMeta{Name: harness.UniqueName("published")}}
	backend.Spec.Image = "kvcacheai/mooncake:0.3.13"
	backend.Spec.Connection.Managed = &v1alpha1.Managed{Leader: &v1alpha1.Leader{Handover: v1alpha1.HandoverNone}, Members: []v1alpha1.MemberGroup{harness.Group("default", nil)}}
	result := env.KVCache.RESTClient().Post().Resource(v1alpha1.ResourceBackends).Param("dryRun", metav1.DryRunAll).Body(backend).Do(t.Context())
	if err := result.Error(); err != nil {
		t.Fatal(err)
	}
	requireMentions(t, "the admission warning", fmt.Sprint(result.Warnings()), "electionBackend", "Supervisor", "None")
}

func TestSupervisorShowsTheMastersLogsAndExitAndTakesItAlongWhenKilled(t *testing.T) {
	t.Parallel()
	w := newGuardedBackend(t, "process", v1alpha1.ElectionSupervisor, 1).StartWorkload(t)
	first := w.WaitServing(t)
	harness.RequireRestricted(t, first)
	requireMentions(t, "the leader's log", env.Logs(first), "rpc_port=50051")

	env.Exec(t, first, "kill", "-ABRT", masterPID(t, first))
	second := w.WaitSettled(t, first)
	if ended := second.Status.ContainerStatuses[0].LastTerminationState.Terminated; ended == nil || ended.ExitCode != 134 ||
		!strings.Contains(ended.Message, "aborted") {
		t.Errorf("the container's last state is %+v, want exit code 134 and a message about the abort", ended)
	}

	// The Pod's processes share a namespace that outlives the container, so a survivor would show in it.
	orphan := masterPID(t, second)
	env.KillContainer(t, second)
	if pid := masterPID(t, w.WaitSettled(t, second)); pid == orphan {
		t.Errorf("master %s outlived its supervisor", pid)
	}
}

func masterPID(t *testing.T, pod corev1.Pod) string {
	t.Helper()
	pids := strings.Fields(env.Exec(t, pod, "pidof", "mooncake_master"))
	if len(pids) != 1 {
		t.Fatalf("%s runs the masters %v, want one", pod.Name, pids)
	}
	return pids[0]
}

func TestSupervisorKeepsItsLeaderThroughClusterUpkeep(t *testing.T) {
	w := newGuardedBackend(t, "upkeep", v1alpha1.ElectionSupervisor, 2).StartWorkload(t)
	requireUnharmed, replicas := markLeader(t, w), w.LeaderPods(t)

	env.StallAPIServer(t, 5*time.Second)
	holdsItsTerm(t, w.WaitServing(t), 6*time.Second)
	requireUnharmed()

	const secret = "operator-registry"
	env.UpgradeOperator(t, env.Images.NextOperator)
	harness.MustRun(t, "helm", "upgrade", harness.OperatorName, env.Root+"/manifests/chart", "-n", harness.OperatorNamespace,
		"--reuse-values", "--force-conflicts", "--wait", "--set", "image.pullSecrets={"+secret+"}")
	env.WaitOperator(t)
	// Scaling shows that the new operator has handled this backend.
	w.Edit(t, harness.Election(v1alpha1.ElectionSupervisor, 3))
	w.WaitSettled(t)
	requireUnharmed()
	env.RequireUndisturbed(t, replicas...)

	former := w.WaitServing(t)
	w.Edit(t, func(b *v1alpha1.KVCacheBackend) { b.Leader().ExtraArgs = []string{"-client_ttl=11"} })
	pod := w.WaitSettled(t, former).Spec
	if pod.InitContainers[0].Image != env.Images.NextOperator || !slices.Contains(pod.ImagePullSecrets, corev1.LocalObjectReference{Name: secret}) {
		t.Errorf("after a template change the supervisor is %s, pulled with %v; want %s with %s",
			pod.InitContainers[0].Image, pod.ImagePullSecrets, env.Images.NextOperator, secret)
	}
}
