package failover

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/objects"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

// deposed returns a Pod that has led and must go, and its successor. It goes once that successor serves:
// on a lost node it would stay in the Service for most of a minute, and a master that lives on has replaced
// the link to the quota policy with a file that nothing keeps current. An unfenced one goes sooner.
func deposed(o leadership.Observation, pastLeaders map[string]time.Time) (pod, successor *corev1.Pod) {
	successor = o.Find(func(pod *corev1.Pod) bool {
		return leadership.Elected(pod) && o.Holds(pod) && !leadership.Terminating(pod)
	})
	if successor == nil {
		return nil, nil
	}
	succeeded := o.ClaimsToServe(successor) || o.InService(successor)
	return o.Find(func(pod *corev1.Pod) bool {
		since, led := pastLeaders[pod.Name]
		masterLivesOn := led && leadership.RanAt(pod, since)
		hasLed := pod != successor && leadership.Elected(pod) && (objects.PodReady(pod) || masterLivesOn)
		return hasLed && !leadership.Terminating(pod) && (succeeded || unfenced(o, pod))
	}), successor
}

// unfenced reports whether a master that has lost the Lease may serve beside its successor. One that elects
// for itself serves until its renewal fails, which takes seconds from when it resumes, if it was frozen.
// Deleting its Pod during the successor's warm-up leaves it a SIGTERM, which ends it as it resumes.
func unfenced(o leadership.Observation, pod *corev1.Pod) bool {
	return leaderrender.ElectionOf(pod.Labels).Mode().Native && (o.ClaimsToServe(pod) || o.Silent(pod))
}

// exitMayShowFor is how much longer a kubelet may take to report that the last leader has exited.
// It counts from the successor's win, and is bounded, since that time is by another node's clock.
func exitMayShowFor(o leadership.Observation, now time.Time) time.Duration {
	if o.Lease.Spec.AcquireTime == nil {
		return 0
	}
	return min(o.Lease.Spec.AcquireTime.Add(leadership.ExitReportTimeout).Sub(now), leadership.ExitReportTimeout)
}

func (h *handler) deleteDeposed(ctx context.Context, o leadership.Observation) error {
	pastLeaders := h.pastLeaders.Get(o.Backend.Name)
	pod, successor := deposed(o, pastLeaders)
	if pod == nil {
		return nil
	}
	// A Pod whose master has died looks deposed until its kubelet reports that, and its log should be kept.
	bothClaimToServe := o.ClaimsToServe(pod) && o.ClaimsToServe(successor)
	urgent := o.Silent(pod) || unfenced(o, pod) || bothClaimToServe
	if wait := exitMayShowFor(o, h.Clock.Now()); wait > 0 && !urgent {
		h.queue.AddAfter(o.Backend.Name, wait)
		return nil
	}
	o, err := h.Live(ctx, o)
	if err != nil {
		return err
	}
	if confirmed, _ := deposed(o, pastLeaders); confirmed == nil || confirmed.UID != pod.UID {
		return nil
	}
	if _, led := pastLeaders[pod.Name]; led {
		h.markDeposed(ctx, pod, o.Silent(pod))
	}
	if err := h.Children.Pods.Delete(ctx, pod); err != nil {
		return err
	}
	h.Events.Eventf(o.Backend, corev1.EventTypeNormal, eventDeposedDeleted, "Deleted Pod %s, which lost the Lease to Pod %s", pod.Name, successor.Name)
	return nil
}

// notePastLeader adds the leader that the status names to pastLeaders, and drops those whose Pod has gone.
func (h *handler) notePastLeader(backend string, leader *v1alpha1.LeaderStatus) {
	if leader == nil || leader.Pod == "" || leader.Since == nil {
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
}

// markDeposed says in a Pod why it is about to be deleted. A refusal must not delay the deletion.
func (h *handler) markDeposed(ctx context.Context, pod *corev1.Pod, silent bool) {
	cause := leadership.DeposedLeaseLost
	if silent {
		cause = leadership.DeposedUnreachable
	}
	_ = h.Children.Pods.Annotate(ctx, pod, leadership.AnnotationDeposed, cause)
}
