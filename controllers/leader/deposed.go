package leader

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/diagnose"
)

// deposed returns a Pod that has led and must go now that its successor serves, and that successor.
// On a lost node such a Pod stays in the Service for most of a minute. If its master lives on, it has
// replaced the link to the quota policy with a file that nothing keeps current.
func (v view) deposed(pastLeaders map[string]time.Time) (pod, successor *corev1.Pod) {
	successor = v.find(func(pod *corev1.Pod) bool {
		return elected(pod) && v.holds(pod) && !terminating(pod) && (v.claimsToServe(pod) || v.inService(pod))
	})
	if successor == nil {
		return nil, nil
	}
	return v.find(func(pod *corev1.Pod) bool {
		since, led := pastLeaders[pod.Name]
		return pod != successor && elected(pod) && !terminating(pod) && (diagnose.Ready(pod) || led && ranAt(pod, since))
	}), successor
}

func (h *handler) deleteDeposed(ctx context.Context, v view) error {
	pastLeaders := h.memory.pastLeaders(v)
	if pod, _ := v.deposed(pastLeaders); pod == nil {
		return nil
	}
	v, err := h.live(ctx, v)
	if err != nil {
		return err
	}
	pod, successor := v.deposed(pastLeaders)
	if pod == nil {
		return nil
	}
	if err := h.Children.Pods.Delete(ctx, pod); err != nil {
		return err
	}
	h.Events.Eventf(v.backend, corev1.EventTypeNormal, eventDeposedDeleted, "Deleted Pod %s, which lost the Lease to Pod %s", pod.Name, successor.Name)
	return nil
}
