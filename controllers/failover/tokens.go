package failover

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/diagnose"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership"
)

// lockedOut returns a Pod whose token died with an earlier ServiceAccount, so that it can never win.
// One that still serves is left to its term, in case the kubelet has renewed its token.
func lockedOut(o leadership.Observation, accountMade, now time.Time) *corev1.Pod {
	return o.Find(func(pod *corev1.Pod) bool {
		return leadership.Elected(pod) && !leadership.Terminating(pod) && !o.InService(pod) && diagnose.TokenVoided(pod, accountMade, now)
	})
}

func (h *handler) deleteLockedOut(ctx context.Context, o leadership.Observation) error {
	account, found := h.Caches.ServiceAccounts.Get(o.Name())
	if !found || lockedOut(o, account.CreationTimestamp.Time, h.Clock.Now()) == nil {
		return nil
	}
	o, err := h.Live(ctx, o)
	if err != nil {
		return err
	}
	pod := lockedOut(o, account.CreationTimestamp.Time, h.Clock.Now())
	if pod == nil {
		return nil
	}
	if err := h.Children.Pods.Delete(ctx, pod); err != nil {
		return err
	}
	h.Events.Eventf(o.Backend, corev1.EventTypeWarning, eventTokenVoided, "Deleted Pod %s, whose token died with its ServiceAccount", pod.Name)
	return nil
}
