package leadership

import (
	"errors"
	"slices"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/objects"
	"github.com/kvcache-operator/kvcache-operator/controllers/store"
	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

func Running(pod *corev1.Pod) bool { return MasterOf(pod).State.Running != nil }

func Terminating(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil }

func Elected(pod *corev1.Pod) bool { return leaderrender.ElectionOf(pod.Labels).Mode().Elected }

// Started returns when a Pod's running master started.
func Started(pod *corev1.Pod) time.Time { return MasterOf(pod).State.Running.StartedAt.Time }

// RanAt reports whether the master that a Pod runs now was already running at that time.
func RanAt(pod *corev1.Pod, when time.Time) bool { return Running(pod) && !Started(pod).After(when) }

// Holds reports whether a Pod's master runs and is entitled to serve. An unelected one always is.
func (o Observation) Holds(pod *corev1.Pod) bool {
	return Running(pod) && (!Elected(pod) || NamedBy(objects.LeaseHolder(o.Lease), pod))
}

// reportsNotServing reports whether a Pod's master has itself said that it does not serve.
func (o Observation) reportsNotServing(pod *corev1.Pod) bool {
	master, _ := o.Snapshot.Master(pod.UID)
	return master.Reachable && !master.Serving
}

// Silent reports whether a Pod gives no answer at all, as on a lost node. One whose master has ended refuses.
func (o Observation) Silent(pod *corev1.Pod) bool {
	master, asked := o.Snapshot.Master(pod.UID)
	return asked && !master.Reachable && !errors.Is(master.Err, syscall.ECONNREFUSED)
}

// ClaimsToServe reports whether a Pod's master has itself said that it serves.
func (o Observation) ClaimsToServe(pod *corev1.Pod) bool {
	master, _ := o.Snapshot.Master(pod.UID)
	return master.Reachable && master.Serving
}

// InService reports whether clients are sent to a Pod, and can expect an answer.
func (o Observation) InService(pod *corev1.Pod) bool {
	return Running(pod) && objects.PodReady(pod) && !Terminating(pod) && !o.reportsNotServing(pod)
}

// IsHealthyStandby reports whether a Pod's master knows the present holder, which shows that it started and can read the Lease.
func (o Observation) IsHealthyStandby(pod *corev1.Pod) bool {
	master, _ := o.Snapshot.Master(pod.UID)
	holder := objects.LeaseHolder(o.Lease)
	return Running(pod) && !Terminating(pod) && o.reportsNotServing(pod) && !o.Holds(pod) &&
		holder != "" && mooncake.Host(master.LeaderAddress) == mooncake.Host(holder)
}

// Find returns the first Pod that matches, or nil.
func (o Observation) Find(matches func(*corev1.Pod) bool) *corev1.Pod {
	if i := slices.IndexFunc(o.Pods, matches); i >= 0 {
		return o.Pods[i]
	}
	return nil
}

func (o Observation) Count(matches func(*corev1.Pod) bool) (n int32) {
	for _, pod := range o.Pods {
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

// NamedBy reports whether an identity, which is address:port with or without IPv6 brackets, is a Pod's.
func NamedBy(identity string, pod *corev1.Pod) bool {
	return slices.Contains(objects.PodHosts(pod), mooncake.Host(identity))
}

// MasterOf returns the status of a Pod's leader container, which is zero until the kubelet reports one.
func MasterOf(pod *corev1.Pod) corev1.ContainerStatus {
	return objects.ContainerStatus(pod.Status.ContainerStatuses, leaderrender.Container)
}

// LastExit returns how a Pod's master last ended, or nil if it never has.
func LastExit(pod *corev1.Pod) *corev1.ContainerStateTerminated {
	return objects.LastExit(MasterOf(pod))
}

// Leading returns the Pod of the present tenure, or nil, and whether the status has yet to record that.
func (o Observation) Leading() (pod *corev1.Pod, unrecorded bool) {
	recorded, present := o.Recorded(), o.Snapshot.Tenure
	if o.Snapshot.Taken.IsZero() && recorded.Since != nil {
		present = store.Tenure{Pod: recorded.Pod, Began: recorded.Since.Time}
	}
	// The last poll may be older than the Pod's status.
	if pod = o.Find(Named(present.Pod)); pod == nil || !RanAt(pod, present.Began) {
		return nil, false
	}
	return pod, recorded.Since == nil || present.Began.After(recorded.Since.Time)
}

// Incumbent returns the Pod that the status names, if it still leads and a Lease, if any, names it too.
func (o Observation) Incumbent() *corev1.Pod {
	if pod, unrecorded := o.Leading(); pod != nil && !unrecorded && (o.Lease == nil || o.Holds(pod)) {
		return pod
	}
	return nil
}

// ExitReportTimeout is how long a kubelet may take to report that a container has ended.
const ExitReportTimeout = 10 * time.Second
