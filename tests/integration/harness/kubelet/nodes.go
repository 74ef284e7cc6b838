package kubelet

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
)

// AddNodes registers nodes for one test, with only the given labels and their host name, so that
// other tests' members stay off them. A deleted node takes its Pods with it.
func (k *Kubelet) AddNodes(tb testing.TB, count int, nodeLabels map[string]string) []string {
	tb.Helper()
	names := make([]string, count)
	for i := range names {
		names[i] = "extra-" + rand.String(8)
		if err := k.register(tb.Context(), names[i], nodeLabels); err != nil {
			tb.Fatal(err)
		}
		tb.Cleanup(func() {
			if err := k.client.CoreV1().Nodes().Delete(context.Background(), names[i], metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
				tb.Error(err)
			}
		})
	}
	return names
}

func (k *Kubelet) register(ctx context.Context, name string, nodeLabels map[string]string) error {
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}},
		Status: corev1.NodeStatus{
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: k.nextIP()}},
		},
	}
	maps.Copy(node.Labels, nodeLabels)
	_, err := k.client.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
	return err
}

// schedule binds a Pod to a node that its selector and affinity allow. Taints and resources are ignored.
func (k *Kubelet) schedule(ctx context.Context, g *group, p *process) error {
	p.unschedulable = ""
	if p.pod.Spec.NodeName != "" {
		return k.locate(ctx, p)
	}
	if p.node != "" || p.pod.Spec.SchedulerName != corev1.DefaultSchedulerName || len(p.pod.Spec.SchedulingGates) > 0 {
		return nil
	}
	nodes, err := k.nodes.List(labels.Everything())
	if err != nil {
		return err
	}
	affinity := nodeaffinity.GetRequiredNodeAffinity(p.pod)
	nodes = slices.DeleteFunc(nodes, func(node *corev1.Node) bool {
		matches, _ := affinity.Match(node)
		return !matches
	})
	if len(nodes) == 0 || p.fault.Unschedulable != "" {
		p.unschedulable = cmp.Or(p.fault.Unschedulable, "0 nodes are available: no node matches the Pod's node affinity/selector.")
		return nil
	}
	best := slices.MinFunc(nodes, func(a, b *corev1.Node) int {
		return cmp.Or(g.cost(p, a)-g.cost(p, b), strings.Compare(a.Name, b.Name))
	})
	binding := &corev1.Binding{
		ObjectMeta: metav1.ObjectMeta{Name: p.pod.Name, UID: p.pod.UID},
		Target:     corev1.ObjectReference{Kind: "Node", Name: best.Name},
	}
	if err := k.client.CoreV1().Pods(p.pod.Namespace).Bind(ctx, binding, metav1.CreateOptions{}); err != nil {
		return err
	}
	p.node = best.Name
	return nil
}

// cost spreads a component over the nodes, and keeps it off those that another test may delete.
func (g *group) cost(p *process, node *corev1.Node) int {
	cost := 0
	if !strings.HasPrefix(node.Name, "node-") {
		cost = len(g.processes)
	}
	for _, other := range g.processes {
		if other.node == node.Name && componentOf(other.pod) == componentOf(p.pod) {
			cost++
		}
	}
	return cost
}

// locate finds a bound Pod's node, and removes the Pod if that is gone.
func (k *Kubelet) locate(ctx context.Context, p *process) error {
	p.node = p.pod.Spec.NodeName
	node, err := k.nodes.Get(p.node)
	if err != nil {
		node, err = k.client.CoreV1().Nodes().Get(ctx, p.node, metav1.GetOptions{})
	}
	switch {
	case apierrors.IsNotFound(err):
		return k.remove(ctx, p)
	case err != nil || len(node.Status.Addresses) == 0:
		return err
	}
	p.hostIP = node.Status.Addresses[0].Address
	if p.pod.Spec.HostNetwork {
		p.ip = p.hostIP
	}
	return nil
}
