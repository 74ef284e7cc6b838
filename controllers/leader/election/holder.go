// Package election reads a leader's Lease: whom it names, and whether that holder is known to be dead.
package election

import (
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/objects"
	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

// Holder returns the identity that a Lease names, or "" if it is blank or nil.
func Holder(lease *coordinationv1.Lease) string { return objects.LeaseHolder(lease) }

// Transitions returns how often a Lease has been won, or 0 if it is nil.
func Transitions(lease *coordinationv1.Lease) int32 { return objects.LeaseTransitions(lease) }

// Names reports whether an identity, which is address:port with or without IPv6 brackets, is a Pod's.
func Names(identity string, pod *corev1.Pod) bool {
	return slices.Contains(objects.PodHosts(pod), mooncake.Host(identity))
}

// Mode returns the electionBackend that a Pod's or a template's labels record.
func Mode(labels map[string]string) v1alpha1.ElectionBackend { return leaderrender.ElectionOf(labels) }

// Master returns the status of a Pod's leader container, which is zero until the kubelet reports one.
func Master(pod *corev1.Pod) corev1.ContainerStatus {
	return objects.ContainerStatus(pod.Status.ContainerStatuses, leaderrender.Container)
}

// LastExit returns how a Pod's master last ended, or nil if it never has.
func LastExit(pod *corev1.Pod) *corev1.ContainerStateTerminated {
	return objects.LastExit(Master(pod))
}

// Finished reports whether none of a Pod's containers will run again.
func Finished(pod *corev1.Pod) bool { return base.PodFinished(pod) }
