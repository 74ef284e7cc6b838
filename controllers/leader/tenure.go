package leader

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/leader/election"
	"github.com/kvcache-operator/kvcache-operator/controllers/store"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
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

// leading returns the Pod of the present tenure, or nil, and whether the status has yet to record that.
func (o observation) leading() (pod *corev1.Pod, unrecorded bool) {
	recorded, present := o.recorded(), o.snapshot.Tenure
	if o.snapshot.Taken.IsZero() && recorded.Since != nil {
		present = store.Tenure{Pod: recorded.Pod, Began: recorded.Since.Time}
	}
	// The last poll may be older than the Pod's status.
	if pod = o.find(named(present.Pod)); pod == nil || !ranAt(pod, present.Began) {
		return nil, false
	}
	return pod, recorded.Since == nil || present.Began.After(recorded.Since.Time)
}

// incumbent returns the Pod that the status names, if it still leads and a Lease, if any, names it too.
func (o observation) incumbent() *corev1.Pod {
	if pod, unrecorded := o.leading(); pod != nil && !unrecorded && (o.lease == nil || o.holds(pod)) {
		return pod
	}
	return nil
}

func (o observation) tenure() tenure {
	recorded := o.recorded()
	t := tenure{LeaderStatus: v1alpha1.LeaderStatus{
		Since:       recorded.Since,
		Transitions: recorded.Transitions,
		Replicas:    o.count(func(pod *corev1.Pod) bool { return !terminating(pod) }),
		Standbys:    o.count(o.isHealthyStandby),
		// A Deployment that is yet to be made gets the latest.
		TemplateRevision: base.LatestTemplateRevision,
	}, handover: o.backend.Status.Handover}
	if o.deployment != nil {
		t.TemplateRevision = base.TemplateRevisionOf(o.deployment)
		t.TemplateBehind = t.TemplateRevision < base.LatestTemplateRevision
	}
	if o.ownsLease() {
		t.Transitions = max(t.Transitions, election.Transitions(o.lease))
	}
	if o.snapshot.Taken.IsZero() {
		t.Standbys = recorded.Standbys
	}
	// A new tenure is recorded once clients can reach it, and it has said what it took over.
	pod, unrecorded := o.leading()
	if pod == nil || terminating(pod) || unrecorded && !o.inService(pod) {
		return t
	}
	if unrecorded {
		handover, reported := o.handoverOf(pod)
		if !reported {
			return t
		}
		t.handover = handover
		t.began, t.Since = true, new(metav1.NewTime(o.snapshot.Tenure.Began))
		if !elected(pod) {
			t.Transitions++
		}
	}
	t.Pod, t.Node, t.serving = pod.Name, pod.Spec.NodeName, o.inService(pod)
	return t
}
