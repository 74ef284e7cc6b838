package member

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// OnHostNetwork reports whether members of that transport use their node's network.
func OnHostNetwork(protocol v1alpha1.Protocol) bool {
	return protocol == v1alpha1.ProtocolRDMA || protocol == v1alpha1.ProtocolEFA
}

// bindsMemory lets the store call mbind, as it does where the NICs span NUMA nodes. The default seccomp profile ties the call to it.
const bindsMemory corev1.Capability = "SYS_NICE"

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
