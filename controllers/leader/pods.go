package leader

import (
	"errors"
	"slices"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/diagnose"
	"github.com/kvcache-operator/kvcache-operator/controllers/leader/election"
	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

func running(pod *corev1.Pod) bool { return election.Master(pod).State.Running != nil }

func terminating(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }

func elected(pod *corev1.Pod) bool { return leaderrender.ElectionOf(pod.Labels).Mode().Elected }

// started returns when a Pod's running master started.
func started(pod *corev1.Pod) time.Time { return election.Master(pod).State.Running.StartedAt.Time }

// ranAt reports whether the master that a Pod runs now was already running at that time.
func ranAt(pod *corev1.Pod, when time.Time) bool { return running(pod) && !started(pod).After(when) }

// holds reports whether a Pod's master runs and is entitled to serve. An unelected one always is.
func (o observation) holds(pod *corev1.Pod) bool {
	return running(pod) && (!elected(pod) || election.Names(election.Holder(o.lease), pod))
}

// reportsNotServing reports whether a Pod's master has itself said that it does not serve.
func (o observation) reportsNotServing(pod *corev1.Pod) bool {
	master, _ := o.snapshot.Master(pod.UID)
	return master.Reachable && !master.Serving
}

// silent reports whether a Pod gives no answer at all, as on a lost node. One whose master has ended refuses.
func (o observation) silent(pod *corev1.Pod) bool {
	master, asked := o.snapshot.Master(pod.UID)
	return asked && !master.Reachable && !errors.Is(master.Err, syscall.ECONNREFUSED)
}

// claimsToServe reports whether a Pod's master has itself said that it serves.
func (o observation) claimsToServe(pod *corev1.Pod) bool {
	master, _ := o.snapshot.Master(pod.UID)
	return master.Reachable && master.Serving
}

// inService reports whether clients are sent to a Pod, and can expect an answer.
func (o observation) inService(pod *corev1.Pod) bool {
	return running(pod) && diagnose.Ready(pod) && !terminating(pod) && !o.reportsNotServing(pod)
}

// isHealthyStandby reports whether a Pod's master knows the present holder, which shows that it started and can read the Lease.
func (o observation) isHealthyStandby(pod *corev1.Pod) bool {
	master, _ := o.snapshot.Master(pod.UID)
	holder := election.Holder(o.lease)
	return running(pod) && !terminating(pod) && o.reportsNotServing(pod) && !o.holds(pod) &&
		holder != "" && mooncake.Host(master.LeaderAddress) == mooncake.Host(holder)
}

// find returns the first Pod that matches, or nil.
func (o observation) find(matches func(*corev1.Pod) bool) *corev1.Pod {
	if i := slices.IndexFunc(o.pods, matches); i >= 0 {
		return o.pods[i]
	}
	return nil
}

func (o observation) count(matches func(*corev1.Pod) bool) (n int32) {
	for _, pod := range o.pods {
		if matches(pod) {
			n++
		}
	}
	return n
}

// AnnotationDeposed says why the operator itself deletes a former leader's Pod, so that the deletion does not pass for the cause.
const AnnotationDeposed = v1alpha1.GroupName + "/deposed"

// The values of AnnotationDeposed.
const (
	DeposedLeaseLost   = "LeaseLost"
	DeposedUnreachable = "Unreachable"
)
