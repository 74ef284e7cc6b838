package harness

import (
	"context"
	"fmt"
	"slices"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// Workload is a backend with one tenant, whose client writes until the test ends.
type Workload struct {
	*Backend
	Binding *Binding
	Client  *Client
	Writer  *Writer
}

// StartWorkload returns once the backend is settled and takes writes. The client runs the backend's
// own image, since clients and masters of different releases do not work together.
func (b *Backend) StartWorkload(t testing.TB) *Workload {
	t.Helper()
	binding := b.NewPool(t, "32Mi").NewBinding(t, "writer", "32Mi")
	b.WaitReady(t)
	binding.WaitReady(t)
	client := binding.NewClient(t, ClientImage(b.Get(t).Spec.Image))
	w := &Workload{Backend: b, Binding: binding, Client: client, Writer: client.StartWriter(t)}
	w.WaitSettled(t)
	return w
}

// WaitSettled returns the serving Pod once all standbys are up and a put has succeeded.
func (w *Workload) WaitSettled(t testing.TB, former ...corev1.Pod) corev1.Pod {
	t.Helper()
	w.WaitServing(t, former...)
	w.WaitStandbys(t, int(w.Get(t).Leader().ReplicaCount())-1)
	w.Writer.WaitWriting(t)
	return w.WaitServing(t)
}

// LeaderOn keeps every leader replica to one node.
func LeaderOn(node string) BackendOption {
	return func(b *v1alpha1.KVCacheBackend) { b.Leader().Affinity, b.Leader().NodeSelector = nil, OnNode(node) }
}

// PrepareNodeLoss deletes leader Pods until the serving one is on the given node and a standby is on
// another, and returns the serving one. The scheduler spreads replicas only as a preference.
func (w *Workload) PrepareNodeLoss(t testing.TB, node string) (leader corev1.Pod) {
	t.Helper()
	Within(t, 2*Patience, "a leader on "+node+" with a standby elsewhere", func() error {
		leader = w.WaitSettled(t)
		pods := w.LeaderPods(t)
		elsewhere := slices.DeleteFunc(slices.Clone(pods), func(pod corev1.Pod) bool { return pod.Spec.NodeName == node })
		switch {
		case leader.Spec.NodeName != node:
			for _, pod := range elsewhere {
				w.env.DeletePod(t, pod)
			}
			w.WaitServing(t, leader)
		case len(elsewhere) == 0:
			w.env.DeletePod(t, pods[slices.IndexFunc(pods, func(pod corev1.Pod) bool { return pod.UID != leader.UID })])
		default:
			return nil
		}
		return fmt.Errorf("the leader is on %s, and %d replicas are not on %s", leader.Spec.NodeName, len(elsewhere), node)
	})
	return leader
}

// Lease reads the Lease of the backend's election.
func (b *Backend) Lease() (*coordinationv1.Lease, error) {
	return b.env.Kube.CoordinationV1().Leases(StoreNamespace).Get(context.Background(), base.LeaderName(b.Name), metav1.GetOptions{})
}
