package leader

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/diagnose"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers"
	"github.com/kvcache-operator/kvcache-operator/render"
)

// deposed returns a Pod that has led and must go now that its successor serves, and that successor.
// On a lost node such a Pod stays in the Service for most of a minute. If its master lives on, it has
// replaced the link to the quota policy with a file that nothing keeps current.
func (o observation) deposed(pastLeaders map[string]time.Time) (pod, successor *corev1.Pod) {
	successor = o.find(func(pod *corev1.Pod) bool {
		return elected(pod) && o.holds(pod) && !terminating(pod) && (o.claimsToServe(pod) || o.inService(pod))
	})
	if successor == nil {
		return nil, nil
	}
	return o.find(func(pod *corev1.Pod) bool {
		since, led := pastLeaders[pod.Name]
		masterLivesOn := led && ranAt(pod, since)
		return pod != successor && elected(pod) && !terminating(pod) && (diagnose.Ready(pod) || masterLivesOn)
	}), successor
}

// exitMayShowFor is how much longer a kubelet may take to report that the last leader has exited.
// It counts from the successor's win, and is bounded, since that time is by another node's clock.
func (o observation) exitMayShowFor(now time.Time) time.Duration {
	if o.lease.Spec.AcquireTime == nil {
		return 0
	}
	return min(o.lease.Spec.AcquireTime.Add(exitReportTimeout).Sub(now), exitReportTimeout)
}

func (h *failoverHandler) deleteDeposed(ctx context.Context, o observation) error {
	pastLeaders := h.pastLeaders.Get(o.backend.Name)
	pod, successor := o.deposed(pastLeaders)
	if pod == nil {
		return nil
	}
	// A Pod whose master has died looks deposed until its kubelet reports that, and its log should be kept.
	cause := lossLeaseLost
	bothClaimToServe := o.claimsToServe(pod) && o.claimsToServe(successor)
	if o.silent(pod) {
		cause = lossUnreachable
	} else if wait := o.exitMayShowFor(h.Clock.Now()); wait > 0 && !bothClaimToServe {
		h.queue.AddAfter(o.backend.Name, wait)
		return nil
	}
	o, err := h.live(ctx, o)
	if err != nil {
		return err
	}
	if confirmed, _ := o.deposed(pastLeaders); confirmed == nil || confirmed.UID != pod.UID {
		return nil
	}
	if since, led := pastLeaders[pod.Name]; led {
		ended := loss{pod: pod.Name, began: since, noticed: h.Clock.Now(), mayBeKept: render.KeepsCache(pod.Labels), deposed: cause}
		h.deposals.Update(o.backend.Name, func(others []loss) []loss { return append(others, ended) })
	}
	if err := h.Children.Pods.Delete(ctx, pod); err != nil {
		return err
	}
	h.Events.Eventf(o.backend, corev1.EventTypeNormal, eventDeposedDeleted, "Deleted Pod %s, which lost the Lease to Pod %s", pod.Name, successor.Name)
	return nil
}

// notePastLeader adds the leader that the status names to pastLeaders, and drops those whose Pod has gone.
func (h *failoverHandler) notePastLeader(event informers.Event[*v1alpha1.KVCacheBackend]) {
	backend, leader := event.Object.Name, event.Object.Status.Leader
	if event.Deleted || leader == nil || leader.Pod == "" || leader.Since == nil {
		return
	}
	known := h.pastLeaders.Get(backend)
	if known[leader.Pod].Equal(leader.Since.Time) {
		return
	}
	leaders := map[string]time.Time{leader.Pod: leader.Since.Time}
	for pod, since := range known {
		if _, found := h.Caches.Pods.Get(pod); found && pod != leader.Pod {
			leaders[pod] = since
		}
	}
	h.pastLeaders.Set(backend, leaders)
	h.enqueue(backend)
}
