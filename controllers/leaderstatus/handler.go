// Package leaderstatus reports which master serves, and what each change of leader has cost.
package leaderstatus

import (
	"cmp"
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/fx"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/record"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/diagnose"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/perbackend"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/queue"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/status"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// Reasons of the handler's Events.
const (
	eventLeaderElected = "LeaderElected"
	eventLeaderChanged = "LeaderChanged"
	eventLeaderCrashed = "LeaderCrashed"
	eventCacheLost     = "CacheLost"
)

// Module runs the handler.
var Module = fx.Module("leader-status", fx.Invoke(register))

type dependencies struct {
	fx.In
	leadership.Observer

	Status *status.Writer
	Events record.EventRecorder
}

// handler writes the leader's share of a backend's status, and the Events about its changes.
type handler struct {
	dependencies
	queue   *queue.Queue[string]
	metrics metrics
	// losses has each backend's latest ends of a tenure. Only that backend's pass reads or changes the entries.
	losses perbackend.Map[[]*loss]
	// deposals has the deposed Pods that were seen since each backend's last pass.
	deposals perbackend.Map[[]*corev1.Pod]
}

func register(deps dependencies, queues *queue.Factory, registry prometheus.Registerer) {
	h := &handler{dependencies: deps, metrics: newMetrics(registry)}
	h.queue = queue.New(queues, "leader-status", h.reconcile)
	h.Watch(leadership.Listener{Enqueue: h.queue.Add, Backend: h.noteBackend, Pod: h.noteDeposal})
	h.Caches.ConfigMaps.WatchBackend(h.queue.Add)
	h.Caches.WatchWarnings(h.queue.Add)
}

func (h *handler) noteBackend(event informers.Event[*v1alpha1.KVCacheBackend]) {
	if !event.Deleted {
		h.metrics.start(event.Object)
		return
	}
	h.losses.Delete(event.Object.Name)
	h.deposals.Delete(event.Object.Name)
	h.metrics.forget(event.Object.Name)
}

// blockage returns why the backend's children cannot be written. The leader's wait for the network's, so that comes first.
func blockage(backend *v1alpha1.KVCacheBackend) (first diagnose.Problem) {
	for _, b := range backend.Status.Blocked {
		if first.Reason == "" || b.Component == string(base.ComponentNetwork) {
			first = diagnose.Problem{Reason: b.Reason, Message: b.Message}
		}
	}
	return first
}

func (h *handler) reconcile(ctx context.Context, name string) error {
	backend, found := h.Caches.Backends.Get(name)
	if !found || backend.TearingDown() {
		return nil
	}
	if backend.Managed() == nil {
		return h.reportExternal(ctx, backend)
	}
	return h.report(ctx, h.Cached(backend))
}

// report writes the status, and then tells of a new leader and of a lost cache.
func (h *handler) report(ctx context.Context, o leadership.Observation) error {
	a := assessment{Observation: o, plan: h.Plan(o), now: h.Clock.Now(), warnings: h.Caches.WarningsAbout}
	a.tenure = tenureOf(o)
	if pod := o.Find(leadership.Named(a.tenure.Pod)); pod != nil {
		a.tenure.Updated = o.Current(pod) && !a.plan.State.Deployment.Outdated
	}
	h.describeTemplate(&a)
	if old := a.mayServeToo(); old != nil && leadership.Terminating(old) {
		h.queue.AddAfter(o.Backend.Name, max(old.DeletionTimestamp.Sub(a.now), leadership.ExitReportTimeout))
	}
	a.blocked = cmp.Or(blockage(o.Backend), h.missingPolicy(o))
	if wait := a.timeUntilFault(); wait > 0 && !a.tenure.serving {
		h.queue.AddAfter(o.Backend.Name, wait)
	}
	next := v1alpha1.BackendStatus{Leader: &a.tenure.LeaderStatus, Handover: a.tenure.handover}
	next.Conditions = a.conditions()
	written, err := h.writeStatus(ctx, o.Backend, next)
	if written && a.tenure.began {
		h.announce(o, a.tenure)
	}
	h.announceLosses(a)
	return err
}

// describeTemplate says what the serving leader runs. While none serves, it says what the next one will.
func (h *handler) describeTemplate(a *assessment) {
	record := cmp.Or(a.Running.OfPod(a.tenure.Pod), a.Running.Current, a.plan.Record)
	a.tenure.Image, a.tenure.Version = record.Inputs.Image, base.MooncakeVersion(record.Inputs.Image)
	a.tenure.TemplateRevision, a.tenure.TemplateBehind = record.Revision, base.Behind(h.Config, a.Backend.Name, record)
}

// missingPolicy names the wait for the quota policy, once that is longer than a new backend's usual one.
func (h *handler) missingPolicy(o leadership.Observation) diagnose.Problem {
	if !h.LacksPolicy(o) {
		return diagnose.Problem{}
	}
	if h.JustCreated(o) {
		h.queue.AddAfter(o.Backend.Name, leadership.PolicyTimeout)
		return diagnose.Problem{}
	}
	return diagnose.Problem{Reason: v1alpha1.ReasonStarting, Message: "waiting for the quota policy, ConfigMap " + base.PolicyName(o.Backend.Name)}
}

// writeStatus returns false, and no error, if the backend has gone.
func (h *handler) writeStatus(ctx context.Context, backend *v1alpha1.KVCacheBackend, next v1alpha1.BackendStatus) (bool, error) {
	next.Endpoints = h.Config.Endpoints(backend)
	err := h.Status.Backend(ctx, status.Leader, backend, next)
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}

func (h *handler) announce(o leadership.Observation, t tenure) {
	if o.Recorded().Since == nil {
		h.Events.Eventf(o.Backend, corev1.EventTypeNormal, eventLeaderElected, "Pod %s on node %s serves as the first leader", t.Pod, t.Node)
		return
	}
	h.metrics.changes.WithLabelValues(o.Backend.Name).Inc()
	kind, reason := corev1.EventTypeWarning, eventLeaderChanged
	if t.keptCache() {
		kind, reason = corev1.EventTypeNormal, eventCacheKept
	}
	if t.handover != nil {
		h.metrics.handovers.WithLabelValues(o.Backend.Name, cmp.Or(t.handover.Reason, resultKept)).Inc()
	}
	h.Events.Eventf(o.Backend, kind, reason, "Pod %s on node %s took over as leader; %s", t.Pod, t.Node, fate(t.handover))
}
