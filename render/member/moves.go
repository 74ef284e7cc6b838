package member

import (
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// annotationMoveSeconds is the part of a member's grace period that is for moving its keys.
const annotationMoveSeconds = v1alpha1.GroupName + "/move-seconds"

// MoveTimeout returns how long a member Pod, or one of a template, may move its keys. It is zero if it moves none.
func MoveTimeout(meta *metav1.ObjectMeta) time.Duration {
	seconds, _ := strconv.Atoi(meta.Annotations[annotationMoveSeconds])
	return time.Duration(seconds) * time.Second
}

// Drained reports whether a drain keeps a Pod's member out of the store.
func Drained(backend *v1alpha1.KVCacheBackend, pod *corev1.Pod) bool {
	return slices.Contains(backend.Status.DrainedNodes, pod.Spec.NodeName) && MoveTimeout(&pod.ObjectMeta) > 0
}

// StopsBy returns when a deleted store Pod has stopped if it had no keys to move.
func StopsBy(pod *corev1.Pod) time.Time {
	return pod.DeletionTimestamp.Add(-min(MoveTimeout(&pod.ObjectMeta), grace(pod)))
}

// DeletedAt returns when a Pod's deletion was asked for.
func DeletedAt(pod *corev1.Pod) time.Time { return pod.DeletionTimestamp.Add(-grace(pod)) }

func grace(pod *corev1.Pod) time.Duration {
	return time.Duration(ptr.Deref(pod.DeletionGracePeriodSeconds, 0)) * time.Second
}

// CanMove is false of an image whose tag names a Mooncake with writes that end before their bytes have arrived.
func CanMove(image string) bool { return !base.TagBefore(image, 13) }

func (in Inputs) moveSeconds() int64 {
	if !CanMove(in.Image) {
		return 0
	}
	return int64(ptr.Deref(in.MoveSeconds, v1alpha1.DefaultMoveTimeoutSeconds))
}

func (in *Inputs) setMoveSeconds(seconds *int32) {
	if seconds != nil && *seconds != v1alpha1.DefaultMoveTimeoutSeconds && CanMove(in.Image) {
		in.MoveSeconds = new(*seconds)
	}
}
