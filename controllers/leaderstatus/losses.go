package leaderstatus

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

// lossCause says why a master lost its memory. It is the cause label of the losses metric.
type lossCause string

const (
	lossRollout     lossCause = "Rollout"
	lossPodDeleted  lossCause = "PodDeleted"
	lossOOMKilled   lossCause = "OOMKilled"
	lossHung        lossCause = "Hung"
	lossCrashed     lossCause = "Crashed"
	lossCrashLoop   lossCause = v1alpha1.ReasonCrashLoop
	lossUnreachable lossCause = leadership.DeposedUnreachable
	lossLeaseLost   lossCause = leadership.DeposedLeaseLost
)

const oomRemedy = "a leader needs about 1 KiB for each key, or 3 KiB with a log, so raise leader.resources.limits.memory"

var lossDescriptions = map[lossCause]string{
	lossRollout:     "was replaced by a rollout",
	lossPodDeleted:  "was deleted or evicted",
	lossOOMKilled:   "was killed for lack of memory, and kubectl logs --previous has its log; " + oomRemedy,
	lossHung:        "stopped answering, and its supervisor killed it",
	lossCrashed:     "exited; kubectl logs --previous has its log",
	lossCrashLoop:   "kept dying on its restored index, and its log says how; if that was a kill, " + oomRemedy,
	lossUnreachable: "could not be reached, as on a lost node",
	lossLeaseLost:   "lost its Lease, as when the API server stalls, or when its Pod thrashes at its memory limit",
}

// loss is the end of one leader's tenure.
type loss struct {
	pod string
	// began is when the tenure did, and noticed when it was seen to be over.
	began, noticed time.Time
	announced      bool
	cause          lossCause
	// deposed is the cause for which the operator itself deleted the Pod.
	deposed lossCause
	// retired means that a rollout was about to replace the Pod.
	retired bool
	// mayBeKept means that the leader ran with KeepCache, and that no successor has reported yet.
	mayBeKept bool
	// logged means that its index may outlive even a sudden end.
	logged bool
}

// sudden means that the master had no chance to leave a snapshot.
func (c lossCause) sudden() bool { return c == lossOOMKilled || c == lossHung || c == lossCrashed }

// causeOf returns "" while the kubelet or the next poll may yet give the cause.
func (a assessment) causeOf(l loss) lossCause {
	pod := a.Find(leadership.Named(l.pod))
	var exit *corev1.ContainerStateTerminated
	if pod != nil && !leadership.RanAt(pod, l.began) {
		exit = leadership.LastExit(pod)
	}
	early := a.now.Sub(l.noticed) < leadership.ExitReportTimeout
	switch {
	case exit != nil && exit.Reason == "OOMKilled":
		return lossOOMKilled
	case exit != nil && exit.ExitCode == leaderrender.SupervisorExitHung:
		return lossHung
	case l.deposed != "" && pod != nil && a.Silent(pod):
		return lossUnreachable
	case l.deposed != "" && pod != nil && a.ClaimsToServe(pod) && early:
		// An unfenced master is deleted before a request to it has had the time to fail.
		return ""
	case l.deposed != "":
		return l.deposed
	case (pod == nil || leadership.Terminating(pod)) && l.retired:
		return lossRollout
	case pod == nil || leadership.Terminating(pod):
		return lossPodDeleted
	case exit != nil:
		return lossCrashed
	case a.tenure.handover != nil && a.tenure.handover.Reason == v1alpha1.ReasonCrashLoop && a.tenure.Since.After(l.began):
		return lossCrashLoop
	case early:
		return ""
	case a.Silent(pod):
		return lossUnreachable
	}
	return lossLeaseLost
}

// endedTenure returns the loss of the leader that the status names, if this pass finds its tenure over.
func (a assessment) endedTenure() (_ loss, ended bool) {
	recorded := a.Recorded()
	if recorded.Pod == "" || recorded.Since == nil {
		return loss{}, false
	}
	pod := a.Find(leadership.Named(recorded.Pod))
	outdated := !recorded.Updated || pod != nil && !a.HasTemplate(pod)
	return loss{
		pod: recorded.Pod, began: recorded.Since.Time, noticed: a.now,
		retired: outdated && !a.plan.Hold.Active(), mayBeKept: a.Backend.Status.Handover != nil, logged: leaderrender.KeepsLog(a.Lease),
	}, a.tenure.began || a.tenure.Pod == ""
}

// announceLosses gives each loss of the cache one Event and one count, as soon as its cause is known.
func (h *handler) announceLosses(a assessment) {
	for _, l := range h.noteLosses(a) {
		if l.announced {
			continue
		}
		if l.mayBeKept && a.tenure.Since != nil && a.tenure.Since.After(l.began) {
			if l.mayBeKept, l.announced = false, a.tenure.keptCache(); l.announced {
				h.announceCrash(a, *l)
				continue
			}
		}
		// While the successor is awaited, the signs of the cause fade.
		l.cause = cmp.Or(l.cause, a.causeOf(*l))
		cause := l.cause
		if cause == "" {
			h.queue.AddAfter(a.Backend.Name, l.noticed.Add(leadership.ExitReportTimeout).Sub(a.now))
			continue
		}
		if left := l.noticed.Add(snapshotLifetime).Sub(a.now); l.mayBeKept && (l.logged || !cause.sudden()) && left > 0 {
			h.queue.AddAfter(a.Backend.Name, left)
			continue
		}
		l.announced = true
		h.metrics.losses.WithLabelValues(a.Backend.Name, string(cause)).Inc()
		h.Events.Eventf(a.Backend, corev1.EventTypeWarning, eventCacheLost, "%s: the leader in Pod %s %s", cause, l.pod, lossDescriptions[cause])
	}
}

// announceCrash names a crash that the cache has outlived.
func (h *handler) announceCrash(a assessment, l loss) {
	how := a.tenure.handover.Message
	if how == "" {
		return
	}
	if cmp.Or(l.cause, a.causeOf(l)) == lossOOMKilled {
		how = "it " + lossDescriptions[lossOOMKilled]
	}
	h.Events.Eventf(a.Backend, corev1.EventTypeWarning, eventLeaderCrashed, "the leader in Pod %s crashed, and its log kept the cache: %s", l.pod, how)
}

// noteLosses records the tenures that have ended since the last pass, and returns all that are remembered.
func (h *handler) noteLosses(a assessment) []*loss {
	losses := h.losses.Get(a.Backend.Name)
	if ended, ok := a.endedTenure(); ok {
		losses = withLoss(losses, ended)
	}
	// The operator's own deletion of a Pod must not pass for the cause of its loss.
	for _, pod := range slices.Concat(h.deposals.Delete(a.Backend.Name), a.Pods) {
		for _, l := range losses {
			if l.pod == pod.Name {
				l.deposed = cmp.Or(l.deposed, lossCause(pod.Annotations[leadership.AnnotationDeposed]))
			}
		}
	}
	h.losses.Set(a.Backend.Name, losses)
	return losses
}

// withLoss adds the end of a tenure once, however many passes see it, and drops old ones that have been announced.
func withLoss(losses []*loss, ended loss) []*loss {
	if slices.ContainsFunc(losses, func(l *loss) bool { return l.pod == ended.pod && l.began.Equal(ended.began) }) {
		return losses
	}
	losses = slices.DeleteFunc(losses, func(l *loss) bool { return l.announced && ended.noticed.Sub(l.noticed) >= time.Minute })
	return append(losses, &ended)
}

// noteDeposal keeps a deposed Pod for the next pass, by when it may have gone.
func (h *handler) noteDeposal(event informers.Event[*corev1.Pod]) {
	pod, backend := event.Object, informers.BackendOf(event.Object)
	if _, found := h.Caches.ManagedBackend(backend); found && pod.Annotations[leadership.AnnotationDeposed] != "" {
		h.deposals.Update(backend, func(others []*corev1.Pod) []*corev1.Pod { return append(others, pod) })
	}
}
