package store

import (
	"go.uber.org/fx"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/duties"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/objects"
	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// Module provides the Watcher. It needs mooncake.Module.
var Module = fx.Module("store", fx.Provide(NewWatcher))

// NewWatcher returns a Watcher that follows the cached backends, their Pods and their Leases.
func NewWatcher(caches *informers.Caches, duties *duties.Duties, client *mooncake.Client) *Watcher {
	w := newWatcher(client, defaultPace, func(name string) (target, bool) {
		backend, ok := caches.Backends.Get(name)
		if !ok {
			return target{}, false
		}
		lease, _ := caches.Leases.Get(base.LeaderName(name))
		owned := func(pod *corev1.Pod) bool { return caches.OwnsLeaderPod(backend, pod) }
		found := targetOf(backend, caches.PodsOf(name, base.ComponentLeader), lease, owned)
		found.ledger = found.ledger || caches.RunningLeader(backend).HasLedger(backend)
		return found, true
	})
	caches.Backends.Watch(w.onBackend)
	caches.Pods.Watch(func(event informers.Event[*corev1.Pod]) {
		if event.Old == nil || stateOf(event.Old) != stateOf(event.Object) {
			w.pollFast(informers.BackendOf(event.Object))
		}
	})
	caches.Leases.Watch(func(event informers.Event[*coordinationv1.Lease]) {
		if event.Old == nil || electionOf(event.Old) != electionOf(event.Object) {
			w.pollFast(caches.BackendOfLease(event.Object.Name))
		}
	})
	watchOwners(w, caches.Deployments)
	watchOwners(w, caches.ReplicaSets)
	duties.Add(w.run)
	return w
}

// watchOwners polls when a workload comes, goes or is adopted, which decides whose Pods it has.
func watchOwners[T informers.Object](w *Watcher, workloads *informers.Cache[T]) {
	workloads.Watch(func(event informers.Event[T]) {
		var none T
		if event.Old == none || !equality.Semantic.DeepEqual(event.Old.GetOwnerReferences(), event.Object.GetOwnerReferences()) {
			w.pollFast(informers.BackendOf(event.Object))
		}
	})
}

func (w *Watcher) onBackend(event informers.Event[*v1alpha1.KVCacheBackend]) {
	switch backend := event.Object; {
	case event.Deleted:
		w.forget(backend.Name)
	case event.Old == nil || event.Old.UID != backend.UID:
		w.track(backend.Name)
	case event.Old.Generation != backend.Generation:
		w.pollFast(backend.Name)
	}
}

// podState is what, in a Pod, can go with a change in the store's answers.
type podState struct {
	master             candidate
	running            bool
	ready, terminating bool
}

func stateOf(pod *corev1.Pod) podState {
	master, running := candidateOf(pod)
	return podState{master: master, running: running, ready: objects.PodReady(pod), terminating: pod.DeletionTimestamp != nil}
}

// election is a Lease without its renewals.
type election struct {
	holder      string
	transitions int32
}

func electionOf(lease *coordinationv1.Lease) election {
	return election{holder: objects.LeaseHolder(lease), transitions: objects.LeaseTransitions(lease)}
}
