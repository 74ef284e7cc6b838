//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

func leaderLimit(name corev1.ResourceName, amount string) harness.BackendOption {
	return func(b *v1alpha1.KVCacheBackend) {
		limit := resource.MustParse(amount)
		if b.Leader().Resources.Limits = (corev1.ResourceList{name: limit}); name == corev1.ResourceMemory {
			b.Leader().Resources.Requests[name] = limit
		}
	}
}

func TestSupervisorReplacesAStoppedMasterAndLeavesAStarvedOne(t *testing.T) {
	t.Parallel()
	w := newGuardedBackend(t, "hang", v1alpha1.ElectionSupervisor, 2, leaderLimit(corev1.ResourceCPU, "100m")).StartWorkload(t)
	leader, requireUnharmed := w.WaitServing(t), markLeader(t, w)
	env.Exec(t, leader, "sh", "-c", "for _ in 1 2 3 4; do timeout 15 yes >/dev/null & done; wait")
	requireUnharmed()

	if err := env.SignalMaster(leader, "STOP"); err != nil {
		t.Fatal(err)
	}
	w.WaitSettled(t, leader)
	membersAwaitEvent(t, w.Backend, "CacheLost", "Hung: the leader in Pod "+leader.Name)
}

func TestAFrozenMasterThatLostItsLeaseDoesNotServeWhenItResumes(t *testing.T) {
	t.Parallel()
	w := newGuardedBackend(t, "thaw", v1alpha1.ElectionKubernetes, 2).StartWorkload(t)
	frozen := aboutToLose(t, w)
	if !env.Health(frozen.pod).Serving {
		t.Fatal("the leader is not seen to serve, so a later silence would prove nothing")
	}
	exit := followExit(t, frozen.pod)
	if err := env.SignalMaster(frozen.pod, "STOP"); err != nil {
		t.Fatal(err)
	}
	frozen.awaitOtherHolder(t)
	time.Sleep(mostOfTheWarmUp)
	_ = env.SignalMaster(frozen.pod, "CONT") // The command ends with the container. Its exit code shows whether this worked.
	harness.Eventually(t, "the resumed master to end", func() error {
		if env.Health(frozen.pod).Serving {
			t.Fatalf("%s serves although it has lost the Lease", frozen.pod.Name)
		}
		if exit.Load() == nil {
			return errors.New("it runs")
		}
		return nil
	})
	if code := exit.Load().ExitCode; code == 128+int32(syscall.SIGKILL) {
		t.Fatal("the master was killed at the end of its grace period, so it never resumed or never heeded its SIGTERM")
	}
	frozen.requireReplaced(t)
	membersAwaitEvent(t, w.Backend, "DeposedLeaderDeleted", frozen.pod.Name)
}

// followExit comes to hold how a Pod's container ended, even if the Pod is then removed.
func followExit(t *testing.T, pod corev1.Pod) *atomic.Pointer[corev1.ContainerStateTerminated] {
	t.Helper()
	changes, err := env.Kube.CoreV1().Pods(pod.Namespace).Watch(t.Context(), metav1.SingleObject(pod.ObjectMeta))
	if err != nil {
		t.Fatal(err)
	}
	var exit atomic.Pointer[corev1.ContainerStateTerminated]
	go func() {
		for change := range changes.ResultChan() {
			if now, ok := change.Object.(*corev1.Pod); ok && len(now.Status.ContainerStatuses) > 0 {
				exit.CompareAndSwap(nil, now.Status.ContainerStatuses[0].State.Terminated)
			}
		}
	}()
	return &exit
}

func TestALeaderKilledForMemoryIsNamedAndKeepsItsLog(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "oom", harness.Election(v1alpha1.ElectionSupervisor, 2), leaderLimit(corev1.ResourceMemory, "96Mi"))
	_, client := backend.NewTenant(t, "chat")
	leader := backend.WaitServing(t)
	harness.Eventually(t, "the leader to run out of memory", func() error {
		if harness.Lives(env.Refresh(t, leader))[leader.Name].Restarts > 0 || backend.WaitServing(t).Name != leader.Name {
			return nil
		}
		// One batch of such names passes the limit. A master that creeps up on it thrashes first, and may lose its Lease instead.
		keys := harness.Keys{Prefix: harness.UniqueName(strings.Repeat("long", 96<<10)), Count: 256, Bytes: 8}
		return fmt.Errorf("it took %d more keys", client.TryFill(t, keys))
	})
	membersAwaitEvent(t, backend, "CacheLost", "OOMKilled: the leader in Pod "+leader.Name)
	membersAwaitEvent(t, backend, "CacheLost", "1 KiB for each key")
	backend.WaitStandbys(t, 1)
	var logged string
	harness.Eventually(t, "the kubelet to report the restart", func() (err error) {
		logged, err = harness.Run("kubectl", "logs", "--previous", "-n", leader.Namespace, leader.Name, "-c", "leader")
		return err
	})
	requireMentions(t, "its log", logged, "rpc_port=50051")
	if series := fmt.Sprintf(`kvcache_operator_cache_losses_total{backend=%q,cause="OOMKilled"}`, backend.Name); !strings.Contains(env.OperatorMetrics(t), series) {
		t.Errorf("there is no %s", series)
	}
}
