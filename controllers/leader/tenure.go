package leader

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/leader/election"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// tenure is one stretch of a master's memory. It is told from the last by status.leader alone, so a
// change of leader is reported once, also if it happened while no operator ran.
type tenure struct {
	v1alpha1.LeaderStatus

	// serving means that clients reach the Pod.
	serving bool
	// began means that the recorded status does not know of this tenure yet.
	began bool
}

// incumbent returns the Pod that the status names, if nothing says that its master has lost its memory
// since. A deleted Lease does not, and neither does a master that is silent or busy.
func (v view) incumbent() *corev1.Pod {
	recorded := v.recorded()
	pod := v.find(named(recorded.Pod))
	if pod == nil || recorded.Since == nil || !ranAt(pod, recorded.Since.Time) || v.standsDown(pod) {
		return nil
	}
	if elected(pod) && v.lease != nil && (!v.holds(pod) || election.Transitions(v.lease) > recorded.Transitions) {
		return nil
	}
	return pod
}

func (v view) tenure(now time.Time) tenure {
	recorded := v.recorded()
	t := tenure{LeaderStatus: v1alpha1.LeaderStatus{
		Since:       recorded.Since,
		Transitions: recorded.Transitions,
		Replicas:    v.count(func(pod *corev1.Pod) bool { return !terminating(pod) }),
		Standbys:    v.count(v.standsBy),
	}}
	if v.ownsLease() {
		t.Transitions = max(t.Transitions, election.Transitions(v.lease))
	}
	if v.snapshot.Taken.IsZero() {
		t.Standbys = recorded.Standbys
	}
	pod := v.incumbent()
	if pod == nil || terminating(pod) {
		successor := v.find(func(pod *corev1.Pod) bool { return v.holds(pod) && v.inService(pod) })
		if successor == nil {
			return t
		}
		pod, t.began, t.Since = successor, true, v.takeover(successor, now)
		if !elected(pod) {
			t.Transitions++
		}
	}
	t.Pod, t.Node, t.serving = pod.Name, pod.Spec.NodeName, v.inService(pod)
	return t
}

// takeover returns when a Pod began to lead. If neither its container nor the Lease has a later time
// than the last tenure's, the same process has stood down and won again.
func (v view) takeover(pod *corev1.Pod, now time.Time) *metav1.Time {
	times := []time.Time{started(pod)}
	if elected(pod) && v.lease.Spec.AcquireTime != nil {
		times = append(times, v.lease.Spec.AcquireTime.Truncate(time.Second))
	}
	if last := v.recorded().Since; last != nil && !slices.MaxFunc(times, time.Time.Compare).After(last.Time) {
		times = append(times, now.Truncate(time.Second))
	}
	return new(metav1.NewTime(slices.MaxFunc(times, time.Time.Compare)))
}
