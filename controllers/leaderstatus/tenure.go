package leaderstatus

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/objects"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// tenure is the period in which one master process has served, as status.leader is to show it. The
// store's Watcher decides when one begins and ends.
type tenure struct {
	v1alpha1.LeaderStatus
	// serving means that clients reach the Pod.
	serving bool
	// began means that the recorded status does not know of this tenure yet.
	began bool
	// handover is what the latest leader took over, or nil if it runs without KeepCache.
	handover *v1alpha1.HandoverStatus
}

func (t tenure) keptCache() bool { return t.handover != nil && t.handover.Kept }

func tenureOf(o leadership.Observation) tenure {
	recorded := o.Recorded()
	t := tenure{LeaderStatus: v1alpha1.LeaderStatus{
		Since:       recorded.Since,
		Transitions: recorded.Transitions,
		Replicas:    o.Count(func(pod *corev1.Pod) bool { return !leadership.Terminating(pod) }),
		Standbys:    o.Count(o.IsHealthyStandby),
	}, handover: o.Backend.Status.Handover}
	if o.OwnsLease() {
		t.Transitions = max(t.Transitions, objects.LeaseTransitions(o.Lease))
	}
	if o.Snapshot.Taken.IsZero() {
		t.Standbys = recorded.Standbys
	}
	// A new tenure is recorded once clients can reach it, and it has said what it took over.
	pod, unrecorded := o.Leading()
	if pod == nil || leadership.Terminating(pod) || unrecorded && !o.InService(pod) {
		return t
	}
	if unrecorded {
		handover, reported := handoverOf(o, pod)
		if !reported {
			return t
		}
		t.handover = handover
		t.began, t.Since = true, new(metav1.NewTime(o.Snapshot.Tenure.Began))
		if !leadership.Elected(pod) {
			t.Transitions++
		}
	}
	t.Pod, t.Node, t.serving = pod.Name, pod.Spec.NodeName, o.InService(pod)
	return t
}
