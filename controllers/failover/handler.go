// Package failover shortens a change of leader, and removes the Pods that can no longer lead.
package failover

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

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/objects"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/perbackend"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/queue"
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

// Module runs the handler.
var Module = fx.Module("failover", fx.Invoke(register))

type dependencies struct {
	fx.In
	leadership.Observer

	Events record.EventRecorder
}

// handler gets a new leader serving sooner than the masters would alone.
type handler struct {
	dependencies

	queue    *queue.Queue[string]
	witness  *Witness
	releases *prometheus.CounterVec
	// pastLeaders has, for each backend, when each of its Pods last began to lead. Its maps are replaced, never changed.
	pastLeaders perbackend.Map[map[string]time.Time]
	// deletedLeases has the last state of each backend's Lease, from its deletion until the next pass.
	deletedLeases perbackend.Map[*coordinationv1.Lease]
}

func register(deps dependencies, queues *queue.Factory, registry prometheus.Registerer) {
	h := &handler{dependencies: deps, releases: promauto.With(registry).NewCounterVec(prometheus.CounterOpts{
		Name: "kvcache_operator_lease_releases_total",
		Help: "Dead holders that the operator cleared from a leader's Lease.",
	}, []string{"backend", "cause"})}
	h.queue = queue.New(queues, "failover", h.reconcile)
	h.witness = NewWitness(clock.RealClock{}, func(lease string) {
		if backend := h.Caches.BackendOfLease(lease); backend != "" {
			h.queue.Add(backend)
		}
	})
	h.Watch(leadership.Listener{Enqueue: h.queue.Add, Backend: h.noteBackend, Pod: h.notePod, Lease: h.noteLease})
	h.Caches.ServiceAccounts.WatchBackend(h.queue.Add)
}

func (h *handler) noteBackend(event informers.Event[*v1alpha1.KVCacheBackend]) {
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

func (h *handler) notePod(event informers.Event[*corev1.Pod]) {
	backend := informers.BackendOf(event.Object)
	if _, found := h.Caches.Backends.Get(backend); found || !event.Deleted {
		h.witness.SawPod(base.LeaderName(backend), event.Old, event.Object)
	} else {
		h.witness.Forget(base.LeaderName(backend))
	}
}

func (h *handler) noteLease(event informers.Event[*coordinationv1.Lease]) {
	lease, backend := event.Object, h.Caches.BackendOfLease(event.Object.Name)
	if event.Deleted {
		h.witness.Forget(lease.Name)
	} else {
		h.witness.SawLease(lease)
	}
	if backend == "" || leadership.OnlyRenewed(event) {
		return
	}
	if event.Deleted {
		h.deletedLeases.Set(backend, lease)
	} else {
		h.deletedLeases.Delete(backend)
	}
}

func (h *handler) reconcile(ctx context.Context, name string) error {
	backend, found := h.Caches.ManagedBackend(name)
	if !found {
		return nil
	}
	// No step's failure holds up the next.
	return errors.Join(
		h.restoreLease(ctx, h.Cached(backend)),
		h.releaseDeadHolder(ctx, h.Cached(backend)),
		h.deleteDeposed(ctx, h.Cached(backend)),
		h.deleteLockedOut(ctx, h.Cached(backend)),
	)
}

// releaseDeadHolder blanks the Lease's holder once that is known to be dead. This spares the standbys
// their wait, since a master never gives its Lease up.
func (h *handler) releaseDeadHolder(ctx context.Context, o leadership.Observation) error {
	if !o.OwnsLease() || h.witness.Judge(o.Lease, o.Pods) == Alive {
		return nil
	}
	var err error
	if o.Lease, _, err = h.Children.Leases.Live(ctx, o.Name()); !o.OwnsLease() {
		return err
	}
	cause := h.witness.Judge(o.Lease, o.Pods)
	if cause == Alive {
		return nil
	}
	blank := o.Lease.DeepCopy()
	blank.Spec.HolderIdentity = new("")
	if err := h.SwapLease(ctx, blank); err != nil {
		return err
	}
	h.releases.WithLabelValues(o.Backend.Name, string(cause)).Inc()
	why := map[Cause]string{Ended: "whose container has ended", Expired: "which stopped renewing it"}[cause]
	h.Events.Eventf(o.Backend, corev1.EventTypeNormal, eventLeaseReleased, "Released the Lease of %s, %s", objects.LeaseHolder(o.Lease), why)
	return nil
}
