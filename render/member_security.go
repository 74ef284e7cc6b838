package render

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// OnHostNetwork reports whether members of that transport use their node's network.
func OnHostNetwork(protocol v1alpha1.Protocol) bool {
	return protocol == v1alpha1.ProtocolRDMA || protocol == v1alpha1.ProtocolEFA
}

// addFabric lets a member pin memory and reach its node's fabric. The device itself comes from a
// device plugin. The member runs as root, since no other user keeps an added capability.
func addFabric(pod *corev1.PodSpec, port int32) {
	pod.HostNetwork = true
	pod.DNSPolicy = corev1.DNSClusterFirstWithHostNet
	member := &pod.Containers[0]
	// Declaring the port has the scheduler report a clash with another Pod on the node.
	member.Ports = []corev1.ContainerPort{{Name: "rest", ContainerPort: port, HostPort: port, Protocol: corev1.ProtocolTCP}}
	member.SecurityContext.RunAsUser = new(int64(0))
	member.SecurityContext.Capabilities.Add = []corev1.Capability{"IPC_LOCK", "SYS_RESOURCE"}
}

// mergeMemberSecurity lays the user's settings over the derived ones, then drops those derived
// settings that the API server or the kubelet would find to contradict them.
func mergeMemberSecurity(merged, user *corev1.SecurityContext) {
	user = cmp.Or(user, &corev1.SecurityContext{})
	derived := *merged
	*merged = *user.DeepCopy()
	merged.RunAsUser = cmp.Or(merged.RunAsUser, derived.RunAsUser)
	merged.ReadOnlyRootFilesystem = cmp.Or(merged.ReadOnlyRootFilesystem, derived.ReadOnlyRootFilesystem)
	merged.Capabilities = mergeCapabilities(derived.Capabilities, merged.Capabilities)

	escalates := ptr.Deref(merged.Privileged, false) || slices.Contains(merged.Capabilities.Add, "CAP_SYS_ADMIN")
	if !escalates {
		merged.AllowPrivilegeEscalation = cmp.Or(merged.AllowPrivilegeEscalation, derived.AllowPrivilegeEscalation)
	}
	if ptr.Deref(merged.RunAsUser, StoreUser) == 0 {
		merged.RunAsNonRoot = cmp.Or(merged.RunAsNonRoot, new(false))
	}
}

func mergeCapabilities(derived, user *corev1.Capabilities) *corev1.Capabilities {
	if user == nil {
		return derived
	}
	merged := &corev1.Capabilities{Add: slices.Concat(derived.Add, user.Add), Drop: derived.Drop}
	slices.Sort(merged.Add)
	merged.Add = slices.Compact(merged.Add)
	if len(user.Drop) > 0 {
		merged.Drop = user.Drop
	}
	return merged
}
