package kubelet

import (
	"context"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/stubstore"
)

// Fault is what is wrong with a Pod. The zero value is a healthy one.
type Fault struct {
	// Unschedulable is the scheduler's message. The Pod stays unbound.
	Unschedulable string
	// PullError is the message of an ImagePullBackOff. It affects a container that has not started.
	PullError string
	// Crash is the last output of a container that exits, and then stays in CrashLoopBackOff.
	// A Pod that is meant to finish fails instead.
	Crash string
	// ExitCode goes with Crash, and defaults to 1.
	ExitCode int32
	// Hang freezes a Pod as a lost node would: its master answers nothing and renews no Lease, its
	// status stays as it was, and it stays terminating if it is deleted.
	Hang bool
	// StayTerminating keeps a deleted Pod's process running.
	StayTerminating bool
	// NotReady keeps a running Pod from its work: a master knows of no Lease and never serves, as
	// without the right to read it, a member mounts nothing, and a Pod that should finish does not.
	NotReady bool
	// NoSegment makes a member Ready without a segment.
	NoSegment bool
	// InitOutput is the message with which init containers succeed. The default is the disk check's "empty".
	InitOutput string
	// Version is the Mooncake release that a master imitates from its next start.
	Version stubstore.Version
}

// Rule says what is wrong with a Pod. It is asked again on every change, and must not call the Kubelet.
type Rule func(*corev1.Pod) Fault

// OnPod is a fault of the Pod with a name.
func OnPod(name string, fault Fault) Rule {
	return When(func(pod *corev1.Pod) bool { return pod.Name == name }, fault)
}

// OnImage is a fault of the Pods that run an image.
func OnImage(image string, fault Fault) Rule {
	return When(func(pod *corev1.Pod) bool { return pod.Spec.Containers[0].Image == image }, fault)
}

// OnComponent is a fault of all leader, member or cleaner Pods.
func OnComponent(component base.Component, fault Fault) Rule {
	return When(func(pod *corev1.Pod) bool { return componentOf(pod) == component }, fault)
}

// When is a fault of the Pods that match.
func When(match func(*corev1.Pod) bool, fault Fault) Rule {
	return func(pod *corev1.Pod) Fault {
		if match(pod) {
			return fault
		}
		return Fault{}
	}
}

// Inject applies a rule to a backend's present and future Pods, until heal is called or the test
// ends. Where several rules find a fault, the latest holds.
func (k *Kubelet) Inject(tb testing.TB, backend string, rule Rule) (heal func()) {
	k.change(backend, func(g *group) { g.rules = append(g.rules, &rule) })
	heal = func() {
		k.change(backend, func(g *group) {
			g.rules = slices.DeleteFunc(g.rules, func(r *Rule) bool { return r == &rule })
		})
	}
	tb.Cleanup(heal)
	return heal
}

// Kill ends a Pod's process once. It starts again at once, on the same address.
func (k *Kubelet) Kill(tb testing.TB, backend, pod string) {
	tb.Helper()
	killed := false
	k.change(backend, func(g *group) {
		for _, p := range g.processes {
			if p.pod.Name == pod && p.running {
				p.end(exitKilled, "")
				killed = true
			}
		}
	})
	if !killed {
		tb.Fatalf("backend %s has no running Pod %s", backend, pod)
	}
}

// Masters returns a backend's running masters by the name of their Pod.
func (k *Kubelet) Masters(backend string) map[string]*stubstore.Store {
	g := k.lock(base.BackendLabel(backend))
	defer g.Unlock()
	masters := map[string]*stubstore.Store{}
	for _, p := range g.processes {
		if p.master != nil {
			masters[p.pod.Name] = p.master
		}
	}
	return masters
}

// Serving returns those of Masters that serve and do not hang. More than one is a split store.
func (k *Kubelet) Serving(backend string) map[string]*stubstore.Store {
	g := k.lock(base.BackendLabel(backend))
	defer g.Unlock()
	masters := map[string]*stubstore.Store{}
	for _, p := range g.serving() {
		masters[p.pod.Name] = p.master
	}
	return masters
}

// MostServing is the largest number of a backend's masters that have ever served at once.
func (k *Kubelet) MostServing(backend string) int {
	g := k.lock(base.BackendLabel(backend))
	defer g.Unlock()
	return g.mostServing
}

func (k *Kubelet) change(backend string, edit func(*group)) {
	key := base.BackendLabel(backend)
	g := k.lock(key)
	edit(g)
	g.Unlock()
	// A failed pass is repeated from the queue. This one makes the change take hold before the caller goes on.
	_ = k.sync(context.Background(), key)
	k.queue.Add(key)
}
