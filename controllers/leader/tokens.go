package leader

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// tokenLifetime is how long the kubelet may leave a Pod with a token before it fetches another.
const tokenLifetime = time.Hour

// lockedOut returns a Pod whose token died with an earlier ServiceAccount, so that it can never win.
// One that still serves is left to its term, in case the kubelet has renewed its token.
func (v view) lockedOut(accountMade, now time.Time) *corev1.Pod {
	if now.Sub(accountMade) > tokenLifetime {
		return nil
	}
	return v.find(func(pod *corev1.Pod) bool {
		return elected(pod) && !terminating(pod) && !v.inService(pod) && pod.CreationTimestamp.Time.Before(accountMade)
	})
}

func (h *handler) deleteLockedOut(ctx context.Context, v view) error {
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
