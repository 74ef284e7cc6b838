package leader

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/diagnose"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/perbackend"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/queue"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/status"
	"github.com/kvcache-operator/kvcache-operator/controllers/network"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// Reasons of the handler's Events.
const (
	eventLeaderElected  = "LeaderElected"
	eventLeaderChanged  = "LeaderChanged"
	eventCacheLost      = "CacheLost"
	eventLeaseReleased  = "LeaseReleased"
	eventDeposedDeleted = "DeposedLeaderDeleted"
	eventTokenVoided    = "TokenVoided"
)

// statusHandler writes the leader's share of a backend's status, and the Events about its changes.
type statusHandler struct {
	*shared

	queue         *queue.Queue[string]
	networkFaults *network.Faults
	// losses has each backend's latest ends of a tenure. Only that backend's pass reads or changes the entries.
	losses perbackend.Map[[]*loss]
}

func newStatusHandler(s *shared, queues *queue.Factory, networkFaults *network.Faults) *statusHandler {
	h := &statusHandler{shared: s, networkFaults: networkFaults}
	h.queue = queue.New(queues, "leader-status", h.reconcile)
	s.workloadFaults.Watch(h.enqueue)
	networkFaults.Watch(h.enqueue)
	return h
}

func (h *statusHandler) enqueue(backend string) { h.queue.Add(backend) }

func (h *statusHandler) forget(backend string) {
	h.losses.Delete(backend)
	h.deposals.Delete(backend)
}

func (h *statusHandler) reconcile(ctx context.Context, name string) error {
	backend, found := h.Caches.Backends.Get(name)
	if !found || backend.TearingDown() {
		return nil
	}
	if backend.Managed() == nil {
		return h.reportExternal(ctx, backend)
	}
	// Status waits for both handlers' first pass over this spec. Otherwise a restart of the operator would clear a fault that still holds.
	networkFault, networkKnown := h.networkFaults.Of(backend)
	workloadFault, workloadKnown := h.workloadFaults.Of(backend)
	if !networkKnown || !workloadKnown {
		return nil
	}
	return h.report(ctx, h.cached(backend), cmp.Or(networkFault, workloadFault))
}

// report writes the status, and then tells of a new leader and of a lost cache.
func (h *statusHandler) report(ctx context.Context, o observation, fault diagnose.Problem) error {
	a := assessment{observation: o, plan: h.plan(o), now: h.Clock.Now(), warnings: h.Caches.WarningsAbout}
	a.tenure = o.tenure()
	if pod := o.find(named(a.tenure.Pod)); pod != nil {
		a.tenure.Updated = o.current(pod) && !a.plan.state.Deployment.Outdated
	}
	a.blocked = cmp.Or(fault, h.missingPolicy(o))
	if wait := a.timeUntilFault(); wait > 0 && !a.tenure.serving {
		h.queue.AddAfter(o.backend.Name, wait)
	}
	next := v1alpha1.BackendStatus{Leader: &a.tenure.LeaderStatus, Handover: a.tenure.handover}
	next.Conditions = a.conditions()
	written, err := h.writeStatus(ctx, o.backend, next)
	if written && a.tenure.began {
		h.announce(o, a.tenure)
	}
	h.announceLosses(a)
	return err
}

// missingPolicy names the wait for the quota policy, once that is longer than a new backend's usual one.
func (h *statusHandler) missingPolicy(o observation) diagnose.Problem {
	if !h.lacksPolicy(o) {
		return diagnose.Problem{}
	}
	if h.justCreated(o) {
		h.queue.AddAfter(o.backend.Name, policyTimeout)
		return diagnose.Problem{}
	}
	return diagnose.Problem{Reason: v1alpha1.ReasonStarting, Message: "waiting for the quota policy, ConfigMap " + base.PolicyName(o.backend.Name)}
}

// writeStatus returns false, and no error, if the backend has gone.
func (h *statusHandler) writeStatus(ctx context.Context, backend *v1alpha1.KVCacheBackend, next v1alpha1.BackendStatus) (bool, error) {
	next.Endpoints = h.Config.Endpoints(backend)
	err := h.Status.Backend(ctx, status.Leader, backend, next)
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

func (h *statusHandler) announce(o observation, t tenure) {
	if o.recorded().Since == nil {
		h.Events.Eventf(o.backend, corev1.EventTypeNormal, eventLeaderElected, "Pod %s on node %s serves as the first leader", t.Pod, t.Node)
		return
	}
	h.metrics.changes.WithLabelValues(o.backend.Name).Inc()
	kind, reason := corev1.EventTypeWarning, eventLeaderChanged
	if t.keptCache() {
		kind, reason = corev1.EventTypeNormal, eventCacheKept
	}
	if t.handover != nil {
		h.metrics.handovers.WithLabelValues(o.backend.Name, cmp.Or(t.handover.Reason, resultKept)).Inc()
	}
	h.Events.Eventf(o.backend, kind, reason, "Pod %s on node %s took over as leader; %s", t.Pod, t.Node, fate(t.handover))
}
