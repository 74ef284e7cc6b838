package leadership

import (
	"maps"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/objects"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/status"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers"
)

// Listener is a handler's interest in the objects of an Observation. Only Enqueue is required.
type Listener struct {
	// Enqueue asks for a pass over a backend.
	Enqueue func(backend string)
	// Backend, Pod and Lease see each change before the pass that it causes.
	Backend func(informers.Event[*v1alpha1.KVCacheBackend])
	Pod     func(informers.Event[*corev1.Pod])
	Lease   func(informers.Event[*coordinationv1.Lease])
}

// Watch gives a handler a pass after each change to what an Observation shows.
func (s *Observer) Watch(l Listener) {
	s.Caches.Backends.Watch(func(event informers.Event[*v1alpha1.KVCacheBackend]) {
		if l.Backend != nil {
			l.Backend(event)
		}
		if concernsLeader(event) {
			l.Enqueue(event.Object.Name)
		}
	})
	s.Caches.Pods.Watch(func(event informers.Event[*corev1.Pod]) {
		if !objects.IsLeaderPod(event.Object) {
			return
		}
		if l.Pod != nil {
			l.Pod(event)
		}
		l.Enqueue(informers.BackendOf(event.Object))
	})
	s.Caches.Leases.Watch(func(event informers.Event[*coordinationv1.Lease]) {
		if l.Lease != nil {
			l.Lease(event)
		}
		if OnlyRenewed(event) {
			return
		}
		if backend := s.Caches.BackendOfLease(event.Object.Name); backend != "" {
			l.Enqueue(backend)
		}
	})
	s.Caches.Deployments.WatchBackend(l.Enqueue)
	s.Caches.ReplicaSets.WatchBackend(l.Enqueue)
	s.Caches.Records.WatchBackend(l.Enqueue)
	s.Store.Watch(l.Enqueue)
}

// concernsLeader reports whether a change to a backend needs a pass. One to another handler's share of the status does not.
func concernsLeader(event informers.Event[*v1alpha1.KVCacheBackend]) bool {
	backend, old := event.Object, event.Old
	return event.ChangesSpec() || old.TearingDown() != backend.TearingDown() || status.Leader.Differs(old, backend) ||
		!slices.Equal(old.Status.Blocked, backend.Status.Blocked) || old.Annotations[v1alpha1.AnnotationLoseCache] != backend.Annotations[v1alpha1.AnnotationLoseCache]
}

// OnlyRenewed spots the update that a master makes every second, which needs no pass.
func OnlyRenewed(event informers.Event[*coordinationv1.Lease]) bool {
	lease, old := event.Object, event.Old
	if old == nil {
		return false
	}
	sameHolder := objects.LeaseHolder(old) == objects.LeaseHolder(lease) && objects.LeaseTransitions(old) == objects.LeaseTransitions(lease)
	sameOwner := maps.Equal(old.Labels, lease.Labels) && len(old.OwnerReferences) == len(lease.OwnerReferences)
	sameHandover := !slices.ContainsFunc([]string{v1alpha1.AnnotationHandover, v1alpha1.AnnotationHandoverReady, v1alpha1.AnnotationNoSuccessor},
		func(key string) bool { return old.Annotations[key] != lease.Annotations[key] })
	return sameHolder && sameOwner && sameHandover
}
