package leader

import (
	"cmp"
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/children"
	"github.com/kvcache-operator/kvcache-operator/controllers/diagnose"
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

// firstReportWithin is how long a new backend's status may give way to work on other backends.
const firstReportWithin = 10 * time.Second

// startsUnreported means that the first status is still to be written, and would only say that the leader is starting.
func (v view) startsUnreported(now time.Time) bool {
	return v.backend.Status.Leader == nil && v.find(running) == nil && now.Sub(v.backend.CreationTimestamp.Time) < firstReportWithin
}

// report writes the status, also after a failed pass, and then tells of a new leader.
func (h *handler) report(ctx context.Context, v view, childErr error) error {
	if childErr == nil && v.startsUnreported(h.Clock.Now()) && h.queue.Waiting() > 0 {
		h.queue.AddAfter(v.backend.Name, time.Second)
		return nil
	}
	o := observation{view: v, plan: h.plan(v), now: h.Clock.Now(), warnings: h.Caches.WarningsAbout}
	o.tenure = v.tenure()
	if pod := v.find(named(o.tenure.Pod)); pod != nil {
		o.tenure.Updated = v.current(pod) && !o.plan.state.Deployment.Outdated
	}
	if reason := children.Fault(childErr); reason != "" {
		o.blocked = diagnose.Problem{Reason: reason, Message: childErr.Error()}
	} else if h.lacksPolicy(v) {
		if h.justCreated(v) {
			return nil
		}
		o.blocked = diagnose.Problem{Reason: v1alpha1.ReasonStarting, Message: "waiting for the quota policy, ConfigMap " + render.PolicyName(v.backend.Name)}
	}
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

func (h *handler) announce(v view, t tenure) {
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
