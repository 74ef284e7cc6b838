package leader

import (
	"errors"
	"slices"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/diagnose"
	"github.com/kvcache-operator/kvcache-operator/controllers/leader/election"
	"github.com/kvcache-operator/kvcache-operator/informers/mooncake"
	"github.com/kvcache-operator/kvcache-operator/render"
)

func running(pod *corev1.Pod) bool { return election.Master(pod).State.Running != nil }

func terminating(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }

func elected(pod *corev1.Pod) bool { return render.ElectionOf(pod.Labels).Mode().Elected }

// started returns when a Pod's running master started.
func started(pod *corev1.Pod) time.Time { return election.Master(pod).State.Running.StartedAt.Time }

// ranAt reports whether the master that a Pod runs now was already running at that time.
func ranAt(pod *corev1.Pod, when time.Time) bool { return running(pod) && !started(pod).After(when) }

// holds reports whether a Pod's master runs and is entitled to serve. An unelected one always is.
func (v view) holds(pod *corev1.Pod) bool {
	return running(pod) && (!elected(pod) || election.Names(election.Holder(v.lease), pod))
}

// standsDown reports whether a Pod's master has itself said that it does not serve.
func (v view) standsDown(pod *corev1.Pod) bool {
	master, _ := v.snapshot.Master(pod.UID)
	return master.Reachable && !master.Serving
}

// silent reports whether a Pod gives no answer at all, as on a lost node. One whose master has ended refuses.
func (v view) silent(pod *corev1.Pod) bool {
	master, asked := v.snapshot.Master(pod.UID)
	return asked && !master.Reachable && !errors.Is(master.Err, syscall.ECONNREFUSED)
}

// claimsToServe reports whether a Pod's master has itself said that it serves.
func (v view) claimsToServe(pod *corev1.Pod) bool {
	master, _ := v.snapshot.Master(pod.UID)
	return master.Reachable && master.Serving
}

// inService reports whether clients are sent to a Pod, and can expect an answer.
func (v view) inService(pod *corev1.Pod) bool {
	return running(pod) && diagnose.Ready(pod) && !terminating(pod) && !v.standsDown(pod)
}

// standsBy reports whether a Pod's master knows the present holder, which shows that it started and can read the Lease.
func (v view) standsBy(pod *corev1.Pod) bool {
	master, _ := v.snapshot.Master(pod.UID)
	holder := election.Holder(v.lease)
	return running(pod) && !terminating(pod) && v.standsDown(pod) && !v.holds(pod) &&
		holder != "" && mooncake.Host(master.LeaderAddress) == mooncake.Host(holder)
}

// find returns the first Pod that matches, or nil.
func (v view) find(matches func(*corev1.Pod) bool) *corev1.Pod {
	if i := slices.IndexFunc(v.pods, matches); i >= 0 {
		return v.pods[i]
	}
	return nil
}

func (v view) count(matches func(*corev1.Pod) bool) (n int32) {
	for _, pod := range v.pods {
		if matches(pod) {
			n++
		}
	}
	return n
}
