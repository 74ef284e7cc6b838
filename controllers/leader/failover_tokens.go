package leader

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/diagnose"
)

// lockedOut returns a Pod whose token died with an earlier ServiceAccount, so that it can never win.
// One that still serves is left to its term, in case the kubelet has renewed its token.
func (o observation) lockedOut(accountMade, now time.Time) *corev1.Pod {
	return o.find(func(pod *corev1.Pod) bool {
		return elected(pod) && !terminating(pod) && !o.inService(pod) && diagnose.TokenVoided(pod, accountMade, now)
	})
}

func (h *failoverHandler) deleteLockedOut(ctx context.Context, o observation) error {
	account, found := h.Caches.ServiceAccounts.Get(o.name())
	if !found || o.lockedOut(account.CreationTimestamp.Time, h.Clock.Now()) == nil {
		return nil
	}
	o, err := h.live(ctx, o)
	if err != nil {
		return err
	}
	pod := o.lockedOut(account.CreationTimestamp.Time, h.Clock.Now())
	if pod == nil {
		return nil
	}
	if err := h.Children.Pods.Delete(ctx, pod); err != nil {
		return err
	}
	h.Events.Eventf(o.backend, corev1.EventTypeWarning, eventTokenVoided, "Deleted Pod %s, whose token died with its ServiceAccount", pod.Name)
	return nil
}
