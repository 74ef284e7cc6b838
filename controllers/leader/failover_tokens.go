package leader

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/diagnose"
)

// lockedOut returns a Pod whose token died with an earlier ServiceAccount, so that it can never win.
// One that still serves is left to its term, in case the kubelet has renewed its token.
func (v view) lockedOut(accountMade, now time.Time) *corev1.Pod {
	return v.find(func(pod *corev1.Pod) bool {
		return elected(pod) && !terminating(pod) && !v.inService(pod) && diagnose.TokenVoided(pod, accountMade, now)
	})
}

func (h *failoverHandler) deleteLockedOut(ctx context.Context, v view) error {
	account, found := h.Caches.ServiceAccounts.Get(v.name())
	if !found || v.lockedOut(account.CreationTimestamp.Time, h.Clock.Now()) == nil {
		return nil
	}
	v, err := h.live(ctx, v)
	if err != nil {
		return err
	}
	pod := v.lockedOut(account.CreationTimestamp.Time, h.Clock.Now())
	if pod == nil {
		return nil
	}
	if err := h.Children.Pods.Delete(ctx, pod); err != nil {
		return err
	}
	h.Events.Eventf(v.backend, corev1.EventTypeWarning, eventTokenVoided, "Deleted Pod %s, whose token died with its ServiceAccount", pod.Name)
	return nil
}
