package leader

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kvcache-operator/kvcache-operator/controllers/diagnose"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/network"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/perbackend"
	"github.com/kvcache-operator/kvcache-operator/controllers/queue"
	"github.com/kvcache-operator/kvcache-operator/controllers/status"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render"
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
func (h *statusHandler) report(ctx context.Context, v view, fault diagnose.Problem) error {
	o := observation{view: v, plan: h.plan(v), now: h.Clock.Now(), warnings: h.Caches.WarningsAbout}
	o.tenure = v.tenure()
	if pod := v.find(named(o.tenure.Pod)); pod != nil {
		o.tenure.Updated = v.current(pod) && !o.plan.state.Deployment.Outdated
	}
	o.blocked = cmp.Or(fault, h.missingPolicy(v))
	if wait := o.patienceLeft(); wait > 0 && !o.tenure.serving {
		h.queue.AddAfter(v.backend.Name, wait)
	}
	next := v1alpha1.BackendStatus{Leader: &o.tenure.LeaderStatus, Handover: o.tenure.handover}
	next.Conditions = o.conditions()
	written, err := h.writeStatus(ctx, v.backend, next)
	if written && o.tenure.began {
		h.announce(v, o.tenure)
	}
	h.announceLosses(o)
	return err
}

// missingPolicy names the wait for the quota policy, once that is longer than a new backend's usual one.
func (h *statusHandler) missingPolicy(v view) diagnose.Problem {
	if !h.lacksPolicy(v) {
		return diagnose.Problem{}
	}
	if h.justCreated(v) {
		h.queue.AddAfter(v.backend.Name, policyPatience)
		return diagnose.Problem{}
	}
	return diagnose.Problem{Reason: v1alpha1.ReasonStarting, Message: "waiting for the quota policy, ConfigMap " + render.PolicyName(v.backend.Name)}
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

func (h *statusHandler) announce(v view, t tenure) {
	if v.recorded().Since == nil {
		h.Events.Eventf(v.backend, corev1.EventTypeNormal, eventLeaderElected, "Pod %s on node %s serves as the first leader", t.Pod, t.Node)
		return
	}
	h.metrics.changes.WithLabelValues(v.backend.Name).Inc()
	kind, reason := corev1.EventTypeWarning, eventLeaderChanged
	if t.keptCache() {
		kind, reason = corev1.EventTypeNormal, eventCacheKept
	}
	if t.handover != nil {
		h.metrics.handovers.WithLabelValues(v.backend.Name, cmp.Or(t.handover.Reason, resultKept)).Inc()
	}
	h.Events.Eventf(v.backend, kind, reason, "Pod %s on node %s took over as leader; %s", t.Pod, t.Node, fate(t.handover))
}
