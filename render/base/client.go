package base

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// RPCTimeoutEnv returns the timeouts that members and engines get in place of the store's 30 s,
// with which a vanished leader stalls them for up to two minutes. The call timeout also bounds a
// batched read from a peer's disk, so it cannot be as short as the one for connecting.
func RPCTimeoutEnv() []corev1.EnvVar {
	return []corev1.EnvVar{
		{Name: "MC_RPC_CONNECT_TIMEOUT_MS", Value: "1000"},
		{Name: "MC_RPC_TIMEOUT_MS", Value: "5000"},
	}
}

// Protocol returns the store's name for a transport. It has none of its own for ROCM, MUSA and MACA,
// whose builds move device memory over TCP.
func Protocol(protocol v1alpha1.Protocol) string {
	switch protocol {
	case v1alpha1.ProtocolRDMA:
		return "rdma"
	case v1alpha1.ProtocolEFA:
		return "efa"
	case v1alpha1.ProtocolCANN:
		return "ascend"
	default:
		return "tcp"
	}
}

// Protocols returns the store's names for the transports of a backend's groups, sorted and each once.
func Protocols(backend *v1alpha1.KVCacheBackend) []string {
	var names []string
	for _, group := range backend.Groups() {
		names = append(names, Protocol(backend.TransportOf(&group).Protocol))
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// IPv6Env has a member's or an engine's transfer engine listen and dial on IPv6. By default it does so on IPv4 alone.
func IPv6Env() corev1.EnvVar { return corev1.EnvVar{Name: "MC_USE_IPV6", Value: "1"} }
