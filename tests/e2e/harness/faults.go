package harness

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// KillContainer sends SIGKILL, from the node, to the main process of a Pod's first container.
func (e *Env) KillContainer(t testing.TB, pod corev1.Pod) {
	t.Helper()
	check(t, "killing the container of "+pod.Name, e.SignalContainer(pod, "KILL"))
}

// SignalContainer sends a signal such as STOP to the same process, as the given copy of the Pod knows it.
func (e *Env) SignalContainer(pod corev1.Pod, signal string) error {
	for _, status := range pod.Status.ContainerStatuses {
		if _, id, ok := strings.Cut(status.ContainerID, "://"); ok && status.Name == pod.Spec.Containers[0].Name {
			_, err := e.drive("node-exec", pod.Spec.NodeName, "ctr", "-n", "k8s.io", "tasks", "kill", "-s", "SIG"+signal, id)
			return err
		}
	}
	return fmt.Errorf("no container has started: %s", summary(pod))
}

// CutNode unplugs a spare node, which keeps running. Heal, which also runs when the test ends,
// plugs it back in and waits until it takes Pods again.
func (e *Env) CutNode(t testing.TB, node string) (heal func()) {
	t.Helper()
	e.requireSpare(t, node)
	_, err := e.drive("cut-node", node)
	check(t, "cutting off "+node, err)
	heal = sync.OnceFunc(func() {
		_, err := e.drive("heal-node", node)
		check(t, "healing "+node, err)
		e.waitSchedulable(t, node)
	})
	t.Cleanup(heal)
	return heal
}

// FreezeKubelet stops a spare node's kubelet, so that its Pods run on even when they are deleted.
// Thaw also runs when the test ends.
func (e *Env) FreezeKubelet(t testing.TB, node string) (thaw func()) {
	t.Helper()
	e.requireSpare(t, node)
	pid := strings.TrimSpace(e.NodeExec(t, node, "pidof", "kubelet"))
	e.NodeExec(t, node, "kill", "-STOP", pid)
	thaw = sync.OnceFunc(func() {
		e.NodeExec(t, node, "kill", "-CONT", pid)
		e.waitSchedulable(t, node)
	})
	t.Cleanup(thaw)
	return thaw
}

// Drain runs kubectl drain on a spare node to its end. Uncordon also runs when the test ends.
func (e *Env) Drain(t testing.TB, node string) (uncordon func()) {
	t.Helper()
	e.requireSpare(t, node)
	// kubectl refuses a node with a Pod whose DaemonSet has gone.
	Eventually(t, "the earlier tests' backends to go", func() error {
		backends, err := e.KVCache.KVCacheBackends().List(context.Background(), metav1.ListOptions{})
		if err != nil {
			return err
		}
		for _, backend := range backends.Items {
			if backend.DeletionTimestamp != nil {
				return fmt.Errorf("%s: %s", backend.Name, backend.Status.PhaseMessage)
			}
		}
		return nil
	})
	uncordon = sync.OnceFunc(func() {
		e.Kubectl(t, "uncordon", node)
		e.waitSchedulable(t, node)
	})
	t.Cleanup(uncordon)
	e.Kubectl(t, "drain", node, "--ignore-daemonsets", "--delete-emptydir-data", "--timeout", Patience.String())
	return uncordon
}

// StallAPIServer freezes the API server and returns when it runs again.
func (e *Env) StallAPIServer(t testing.TB, period time.Duration) {
	t.Helper()
	_, err := e.drive("stall-api", strconv.FormatFloat(period.Seconds(), 'f', -1, 64))
	check(t, "stalling the API server", err)
}

func (e *Env) requireSpare(t testing.TB, node string) {
	t.Helper()
	if !slices.Contains(e.SpareNodes, node) {
		t.Fatalf("%q is not one of the spare nodes %v", node, e.SpareNodes)
	}
}

// waitSchedulable also waits for a heartbeat, since a node that was cut off only briefly never stopped being Ready.
func (e *Env) waitSchedulable(t testing.TB, name string) {
	t.Helper()
	Eventually(t, name+" to take Pods", func() error {
		node, err := e.Kube.CoreV1().Nodes().Get(context.Background(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if len(node.Spec.Taints) > 0 {
			return fmt.Errorf("it has the taints %v", node.Spec.Taints)
		}
		lease, err := e.Kube.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(context.Background(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		if age := time.Since(lease.Spec.RenewTime.Time); age > 11*time.Second {
			return fmt.Errorf("its last heartbeat is %s old", age)
		}
		return nil
	})
}

// SignalMaster sends a signal to a leader Pod's master, and not to its supervisor or the stand-in.
func (e *Env) SignalMaster(pod corev1.Pod, signal string) error {
	_, err := Run("kubectl", "exec", "-n", pod.Namespace, pod.Name, "-c", pod.Spec.Containers[0].Name, "--", "killall", "-"+signal, "mooncake_master")
	return err
}
