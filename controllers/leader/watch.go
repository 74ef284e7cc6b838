package leader

import (
	"maps"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/kvcache-operator/kvcache-operator/controllers/leader/election"
	"github.com/kvcache-operator/kvcache-operator/controllers/status"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers"
	"github.com/kvcache-operator/kvcache-operator/render"
)

func (h *handler) watch() {
	caches := h.Caches
	caches.Backends.Watch(h.onBackend)
	caches.Pods.Watch(h.onPod)
	caches.Leases.Watch(h.onLease)
	for _, watch := range []func(func(string)){
		caches.Deployments.WatchBackend, caches.ReplicaSets.WatchBackend, caches.Services.WatchBackend, caches.DaemonSets.WatchBackend,
		caches.ServiceAccounts.WatchBackend, caches.Roles.WatchBackend, caches.RoleBindings.WatchBackend,
		caches.NetworkPolicies.WatchBackend, caches.ConfigMaps.WatchBackend, caches.WatchWarnings, h.Store.Watch,
	} {
		watch(h.queue.Add)
	}
	// The network policies name the namespaces that have a Binding, and neither kind can be pointed elsewhere.
	caches.Pools.Watch(func(event informers.Event[*v1alpha1.KVCachePool]) {
		if event.Old == nil || event.Old.UID != event.Object.UID {
			h.queue.Add(event.Object.BackendName())
		}
	})
	caches.Bindings.Watch(func(event informers.Event[*v1alpha1.KVCachePoolBinding]) {
		if event.Old != nil && event.Old.UID == event.Object.UID {
			return
		}
		name, _ := caches.BackendOfBinding(event.Object)
		if backend, found := caches.Backends.Get(name); found && admitsBoundNamespaces(backend) {
			h.queue.Add(name)
		}
	})
}

func (h *handler) onBackend(event informers.Event[*v1alpha1.KVCacheBackend]) {
	backend, old := event.Object, event.Old
	if event.Deleted {
		h.memory.forget(backend.Name)
		h.witness.Forget(render.LeaderName(backend.Name))
		h.metrics.forget(backend.Name)
		return
	}
	h.memory.know(backend.Name)
	h.metrics.start(backend)
	if old == nil || old.UID != backend.UID || old.Generation != backend.Generation || old.TearingDown() != backend.TearingDown() ||
		!equality.Semantic.DeepEqual(status.Leader.Of(&old.Status), status.Leader.Of(&backend.Status)) {
		h.queue.Add(backend.Name)
	}
}

func (h *handler) onPod(event informers.Event[*corev1.Pod]) {
	pod := event.Object
	if pod.Labels[v1alpha1.LabelComponent] != string(render.ComponentLeader) {
		return
	}
	backend := informers.BackendOf(pod)
	if _, found := h.Caches.Backends.Get(backend); found || !event.Deleted {
		h.witness.SawPod(render.LeaderName(backend), event.Old, pod)
	} else {
		h.witness.Forget(render.LeaderName(backend))
	}
	h.queue.Add(backend)
}

// onLease queues nothing for a renewal, of which there is one every second.
func (h *handler) onLease(event informers.Event[*coordinationv1.Lease]) {
	lease, old := event.Object, event.Old
	h.memory.sawLease(lease, event.Deleted)
	if event.Deleted {
		h.witness.Forget(lease.Name)
	} else {
		h.witness.SawLease(lease)
	}
	if old == nil || election.Holder(old) != election.Holder(lease) || election.Transitions(old) != election.Transitions(lease) ||
		!maps.Equal(old.Labels, lease.Labels) || reportsNews(old, lease) || len(old.OwnerReferences) != len(lease.OwnerReferences) {
		h.queueLease(lease.Name)
	}
}

func reportsNews(old, lease *coordinationv1.Lease) bool {
	return slices.ContainsFunc([]string{v1alpha1.AnnotationHandover, v1alpha1.AnnotationHandoverReady},
		func(key string) bool { return old.Annotations[key] != lease.Annotations[key] })
}

func (h *handler) queueLease(lease string) {
	if backend, known := h.memory.backendOf(lease); known {
		h.queue.Add(backend)
	}
}
