// Package objects reads Pods and Leases, in the one way that the store watcher and all handlers share.
package objects

import (
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// PodReady reports whether a Pod passes its readiness probe.
func PodReady(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// PodHosts returns a Pod's addresses as mooncake.Host spells them.
func PodHosts(pod *corev1.Pod) []string {
	var hosts []string
	for _, ip := range append([]corev1.PodIP{{IP: pod.Status.PodIP}}, pod.Status.PodIPs...) {
		if ip.IP != "" {
			hosts = append(hosts, mooncake.Host(base.HostPort(ip.IP, base.RPCPort)))
		}
	}
	return hosts
}

// ContainerStatus returns the status of the container of that name, which is zero until the kubelet reports one.
func ContainerStatus(statuses []corev1.ContainerStatus, name string) corev1.ContainerStatus {
	for _, status := range statuses {
		if status.Name == name {
			return status
		}
	}
	return corev1.ContainerStatus{}
}

// LastExit returns how a container last ended, even if it runs again, or nil if it never has.
func LastExit(container corev1.ContainerStatus) *corev1.ContainerStateTerminated {
	if container.State.Terminated != nil {
		return container.State.Terminated
	}
	return container.LastTerminationState.Terminated
}

// LeaseHolder returns the identity that a Lease names, or "" if it is blank or nil.
func LeaseHolder(lease *coordinationv1.Lease) string {
	if lease == nil {
		return ""
	}
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}

// LeaseTransitions returns how often a Lease has been won, or 0 if it is nil.
func LeaseTransitions(lease *coordinationv1.Lease) int32 {
	if lease == nil {
		return 0
	}
	return ptr.Deref(lease.Spec.LeaseTransitions, 0)
}

// Pointers gives the items of a live listing the form in which the caches return objects.
func Pointers[T any](items []T) []*T {
	pointers := make([]*T, len(items))
	for i := range items {
		pointers[i] = &items[i]
	}
	return pointers
}

// IsLeaderPod reports whether a store Pod runs a master.
func IsLeaderPod(pod *corev1.Pod) bool {
	return pod.Labels[v1alpha1.LabelComponent] == string(base.ComponentLeader)
}

// IsSentinel reports whether a store Pod only stands beside a member.
func IsSentinel(pod *corev1.Pod) bool {
	return pod.Labels[v1alpha1.LabelComponent] == string(base.ComponentSentinel)
}
