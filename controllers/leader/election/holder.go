// Package election reads a leader's Lease: whom it names, and whether that holder is known to be dead.
package election

import (
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers/mooncake"
	"github.com/kvcache-operator/kvcache-operator/render"
)

// Holder returns the identity that a Lease names, or "" if it is blank or nil.
func Holder(lease *coordinationv1.Lease) string {
	if lease == nil {
		return ""
	}
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}

// Transitions returns how often a Lease has been won, or 0 if it is nil.
func Transitions(lease *coordinationv1.Lease) int32 {
	if lease == nil {
		return 0
	}
	return ptr.Deref(lease.Spec.LeaseTransitions, 0)
}

// Names reports whether an identity, which is address:port with or without IPv6 brackets, is a Pod's.
func Names(identity string, pod *corev1.Pod) bool {
	return slices.Contains(addresses(pod), mooncake.Host(identity))
}

func addresses(pod *corev1.Pod) []string {
	var hosts []string
	for _, ip := range append([]corev1.PodIP{{IP: pod.Status.PodIP}}, pod.Status.PodIPs...) {
		if ip.IP != "" {
			hosts = append(hosts, mooncake.Host(render.HostPort(ip.IP, render.RPCPort)))
		}
	}
	return hosts
}

// Mode returns the electionBackend that a Pod's or a template's labels record.
func Mode(labels map[string]string) v1alpha1.ElectionBackend {
	return v1alpha1.ElectionBackend(labels[render.LabelElection])
}

// Master returns the status of a Pod's leader container, which is zero until the kubelet reports one.
func Master(pod *corev1.Pod) corev1.ContainerStatus {
	for _, status := range pod.Status.ContainerStatuses {
		if status.Name == render.LeaderContainer {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

// LastExit returns how a Pod's master last ended, or nil if it never has.
func LastExit(pod *corev1.Pod) *corev1.ContainerStateTerminated {
	master := Master(pod)
	if master.State.Terminated != nil {
		return master.State.Terminated
	}
	return master.LastTerminationState.Terminated
}

// Finished reports whether none of a Pod's containers will run again.
func Finished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
