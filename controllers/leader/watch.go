package leader

import (
	"maps"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/objects"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/status"
	"github.com/kvcache-operator/kvcache-operator/controllers/leader/election"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// listener is one of the package's handlers.
type listener interface {
	// enqueue asks for a pass over a backend.
	enqueue(backend string)
	// forget drops what is remembered of a backend that has gone.
	forget(backend string)
}

// watch gives every handler a pass after each change to a leader's objects. The failover handler notes the change first.
func (s *shared) watch(failover *failoverHandler, others ...listener) {
	listeners := append(others, failover)
	enqueue := func(backend string) {
		for _, l := range listeners {
			l.enqueue(backend)
		}
	}
	caches := s.Caches
	caches.Backends.Watch(func(event informers.Event[*v1alpha1.KVCacheBackend]) {
		backend := event.Object
		if event.Deleted {
			for _, l := range listeners {
				l.forget(backend.Name)
			}
			s.backendOfLease.Delete(base.LeaderName(backend.Name))
			s.metrics.forget(backend.Name)
			return
		}
		s.backendOfLease.Set(base.LeaderName(backend.Name), backend.Name)
		s.metrics.start(backend)
		failover.notePastLeader(backend.Name, backend.Status.Leader)
		if concernsLeader(event) {
			enqueue(backend.Name)
		}
	})
	caches.Pods.Watch(func(event informers.Event[*corev1.Pod]) {
		if objects.IsLeaderPod(event.Object) {
			failover.notePod(event)
			enqueue(informers.BackendOf(event.Object))
		}
	})
	caches.Leases.Watch(func(event informers.Event[*coordinationv1.Lease]) {
		failover.noteLease(event)
		if backend := s.backendOfLease.Get(event.Object.Name); backend != "" && !onlyRenewed(event) {
			enqueue(backend)
		}
	})
	for _, watch := range []func(func(string)){
		caches.Deployments.WatchBackend, caches.ReplicaSets.WatchBackend, caches.Services.WatchBackend,
		caches.ServiceAccounts.WatchBackend, caches.Roles.WatchBackend, caches.RoleBindings.WatchBackend,
		caches.NetworkPolicies.WatchBackend, caches.ConfigMaps.WatchBackend, caches.WatchWarnings, s.Store.Watch,
	} {
		watch(enqueue)
	}
}

// concernsLeader reports whether a change to a backend needs a pass. One to another handler's share of the status does not.
func concernsLeader(event informers.Event[*v1alpha1.KVCacheBackend]) bool {
	backend, old := event.Object, event.Old
	return event.ChangesSpec() || old.TearingDown() != backend.TearingDown() || status.Leader.Differs(old, backend)
}

// onlyRenewed spots the update that a master makes every second, which needs no pass.
func onlyRenewed(event informers.Event[*coordinationv1.Lease]) bool {
	lease, old := event.Object, event.Old
	if old == nil {
		return false
	}
	sameHolder := election.Holder(old) == election.Holder(lease) && election.Transitions(old) == election.Transitions(lease)
	sameOwner := maps.Equal(old.Labels, lease.Labels) && len(old.OwnerReferences) == len(lease.OwnerReferences)
	sameHandover := !slices.ContainsFunc([]string{v1alpha1.AnnotationHandover, v1alpha1.AnnotationHandoverReady},
		func(key string) bool { return old.Annotations[key] != lease.Annotations[key] })
	return sameHolder && sameOwner && sameHandover
}
