package leader

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.uber.org/fx"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/perbackend"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/queue"
	"github.com/kvcache-operator/kvcache-operator/controllers/leader/election"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// Reasons of the handler's Events.
const (
	eventLeaseReleased  = "LeaseReleased"
	eventDeposedDeleted = "DeposedLeaderDeleted"
	eventTokenVoided    = "TokenVoided"
)

type failoverDependencies struct {
	fx.In
	Observer

	Events record.EventRecorder
}

// failoverHandler gets a new leader serving sooner than the masters would alone.
type failoverHandler struct {
	failoverDependencies

	queue    *queue.Queue[string]
	witness  *election.Witness
	releases *prometheus.CounterVec
	// pastLeaders has, for each backend, when each of its Pods last began to lead. Its maps are replaced, never changed.
	pastLeaders perbackend.Map[map[string]time.Time]
	// deletedLeases has the last state of each backend's Lease, from its deletion until the next pass.
	deletedLeases perbackend.Map[*coordinationv1.Lease]
}

func registerFailover(deps failoverDependencies, queues *queue.Factory, registry prometheus.Registerer) {
	h := &failoverHandler{failoverDependencies: deps, releases: promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "kvcache_operator_lease_releases_total",
		Help: "Dead holders that the operator cleared from a leader's Lease.",
	}, []string{"backend", "cause"})}
	h.queue = queue.New(queues, "failover", h.reconcile)
	h.witness = election.NewWitness(clock.RealClock{}, func(lease string) {
		if backend := h.Caches.BackendOfLease(lease); backend != "" {
			h.queue.Add(backend)
		}
	})
	h.Watch(Listener{Enqueue: h.queue.Add, Backend: h.noteBackend, Pod: h.notePod, Lease: h.noteLease})
	h.Caches.ServiceAccounts.WatchBackend(h.queue.Add)
}

func (h *failoverHandler) noteBackend(event informers.Event[*v1alpha1.KVCacheBackend]) {
	name := event.Object.Name
	if !event.Deleted {
		h.notePastLeader(name, event.Object.Status.Leader)
		return
	}
	h.pastLeaders.Delete(name)
	h.deletedLeases.Delete(name)
	h.witness.Forget(base.LeaderName(name))
	h.releases.DeletePartialMatch(prometheus.Labels{"backend": name})
}

func (h *failoverHandler) notePod(event informers.Event[*corev1.Pod]) {
	backend := informers.BackendOf(event.Object)
	if _, found := h.Caches.Backends.Get(backend); found || !event.Deleted {
		h.witness.SawPod(base.LeaderName(backend), event.Old, event.Object)
	} else {
		h.witness.Forget(base.LeaderName(backend))
	}
}

func (h *failoverHandler) noteLease(event informers.Event[*coordinationv1.Lease]) {
	lease, backend := event.Object, h.Caches.BackendOfLease(event.Object.Name)
	if event.Deleted {
		h.witness.Forget(lease.Name)
	} else {
		h.witness.SawLease(lease)
	}
	if backend == "" || onlyRenewed(event) {
		return
	}
	if event.Deleted {
		h.deletedLeases.Set(backend, lease)
	} else {
		h.deletedLeases.Delete(backend)
	}
}

func (h *failoverHandler) reconcile(ctx context.Context, name string) error {
	backend, found := h.Caches.ManagedBackend(name)
	if !found {
		return nil
	}
	// No step's failure holds up the next.
	return errors.Join(
		h.restoreLease(ctx, h.cached(backend)),
		h.releaseDeadHolder(ctx, h.cached(backend)),
		h.deleteDeposed(ctx, h.cached(backend)),
		h.deleteLockedOut(ctx, h.cached(backend)),
	)
}

// releaseDeadHolder blanks the Lease's holder once that is known to be dead. This spares the standbys
// their wait, since a master never gives its Lease up.
func (h *failoverHandler) releaseDeadHolder(ctx context.Context, o observation) error {
	if !o.ownsLease() || h.witness.Judge(o.lease, o.pods) == election.Alive {
		return nil
	}
	var err error
	if o.lease, _, err = h.Children.Leases.Live(ctx, o.name()); !o.ownsLease() {
		return err
	}
	cause := h.witness.Judge(o.lease, o.pods)
	if cause == election.Alive {
		return nil
	}
	blank := o.lease.DeepCopy()
	blank.Spec.HolderIdentity = new("")
	if err := h.swapLease(ctx, blank); err != nil {
		return err
	}
	h.releases.WithLabelValues(o.backend.Name, string(cause)).Inc()
	why := map[election.Cause]string{election.Ended: "whose container has ended", election.Expired: "which stopped renewing it"}[cause]
	h.Events.Eventf(o.backend, corev1.EventTypeNormal, eventLeaseReleased, "Released the Lease of %s, %s", election.Holder(o.lease), why)
	return nil
}
