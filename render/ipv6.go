package render

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// What Mooncake needs to work over IPv6. By default each of its ports listens on IPv4 alone.

// ipv6Env has a member's or an engine's transfer engine listen and dial on IPv6.
func ipv6Env() corev1.EnvVar { return corev1.EnvVar{Name: "MC_USE_IPV6", Value: "1"} }

// ipv6Flags has the master listen on both families.
func ipv6Flags(leader *v1alpha1.Leader) []string {
	flags := []string{"-metrics_host=::"}
	// Under its own election the master binds the Pod's address already.
	if !leader.Mode().Native {
		flags = append(flags, "-rpc_address=::")
	}
	return flags
}

// loopbackProbe dials a port from inside the Pod. A member's REST server has no setting for IPv6.
func loopbackProbe(port int32) corev1.ProbeHandler {
	const dial = `import socket, sys; sys.exit(socket.socket().connect_ex(("127.0.0.1", int(sys.argv[1]))))`
	return corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: pythonCommand(dial, strconv.Itoa(int(port)))}}
}
