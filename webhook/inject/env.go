package inject

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

const (
	envConfigPath = "MOONCAKE_CONFIG_PATH"
	envDevice     = "MOONCAKE_DEVICE"
	envHostname   = "MOONCAKE_LOCAL_HOSTNAME"
	// peerToPeer is the metadata server that is none: clients and members ask each other.
	peerToPeer = "P2PHANDSHAKE"
)

// clientEnv returns the settings of Mooncake's client that an engine gets unless it has its own.
func clientEnv(protocol string) []corev1.EnvVar {
	if protocol != base.Protocol(v1alpha1.ProtocolTCP) {
		return base.RPCTimeoutEnv()
	}
	return append(base.RPCTimeoutEnv(),
		// Without the pool, a 0.3.12 client opens a connection for each buffer and runs out of ports.
		corev1.EnvVar{Name: "MC_TCP_ENABLE_CONNECTION_POOL", Value: "1"},
		// A batch queues one transfer for each layer of each block, and a client whose queue for a member
		// overflows or times out never recovers. These are the largest sizes that Mooncake takes.
		corev1.EnvVar{Name: "MC_TCP_MAX_QUEUED_TRANSFERS_PER_PEER", Value: "65535"},
		corev1.EnvVar{Name: "MC_TCP_MAX_PENDING_ADMISSIONS_PER_PEER", Value: "65535"},
		corev1.EnvVar{Name: "MC_TCP_ADMISSION_TIMEOUT_MS", Value: "60000"},
		// The leader drops a silent member after 10 s. Giving up sooner fails transfers over a short pause.
		corev1.EnvVar{Name: "MC_TCP_PROGRESS_TIMEOUT_SEC", Value: "10"},
		corev1.EnvVar{Name: "MC_TCP_STATUS_TIMEOUT_SEC", Value: "10"},
	)
}

func (in *injection) configureGeneric() {
	in.forbidEnv(envConfigPath, "Mooncake would read that file instead of the injected variables")
	in.storeEnv()
}

// storeEnv makes the container a client that lends no memory, by the variables that both SGLang and
// Mooncake's own Python configuration read.
func (in *injection) storeEnv() {
	in.requireEnv(corev1.EnvVar{Name: "MOONCAKE_MASTER", Value: in.target.Address})
	in.requireEnv(corev1.EnvVar{Name: "MOONCAKE_TE_META_DATA_SERVER", Value: peerToPeer})
	in.requireEnv(corev1.EnvVar{Name: "MOONCAKE_GLOBAL_SEGMENT_SIZE", Value: "0"})
	in.requireEnv(base.FieldEnv(envHostname, "status.podIP"))
	in.requireEnv(corev1.EnvVar{Name: "MOONCAKE_PROTOCOL", Value: in.target.Protocol})
	in.offerEnv(corev1.EnvVar{Name: envDevice})
	if in.target.Tenant != "" {
		in.requireEnv(corev1.EnvVar{Name: "MOONCAKE_TENANT_ID", Value: in.target.Tenant})
	}
}

// offerEnv sets a variable unless the container has its own value.
func (in *injection) offerEnv(variable corev1.EnvVar) {
	if !slices.ContainsFunc(in.container.Env, func(given corev1.EnvVar) bool { return given.Name == variable.Name }) {
		in.container.Env = append(in.container.Env, variable)
	}
}

// knownDevice returns the RDMA devices that the container names, for an engine that reads no variable for them.
func (in *injection) knownDevice() string {
	if device, _ := in.line.Env(envDevice); device.Known() {
		return device.Text
	}
	return ""
}

// requireEnv sets a variable, and refuses a container that gives it another value.
func (in *injection) requireEnv(variable corev1.EnvVar) {
	resolved, _ := in.line.Env(variable.Name)
	resolvesAlike := variable.ValueFrom == nil && resolved.Text == variable.Value
	for i, given := range in.container.Env {
		if given.Name == variable.Name && envSource(given) != envSource(variable) && !resolvesAlike {
			in.refuse(field.Invalid(in.path.Child("env").Index(i), given.Name+"="+envSource(given),
				fmt.Sprintf("the Binding needs %s; remove the variable and it will be injected", envSource(variable))))
		}
	}
	in.warnOfAssignment(variable.Name)
	in.offerEnv(variable)
}

func (in *injection) forbidEnv(name, why string) {
	for i, given := range in.container.Env {
		if given.Name == name {
			in.refuse(field.Invalid(in.path.Child("env").Index(i), name+"="+envSource(given), why+"; remove the variable"))
		}
	}
	in.warnOfAssignment(name)
}

func (in *injection) warnOfAssignment(name string) {
	if script := in.line.Script; script != nil && script.Assigns(name) {
		in.warn(in.entryPath(script.Entry), "the script sets %s, which can point the engine away from the Binding's cache; remove that", name)
	}
}

// envSource describes where a variable's value comes from.
func envSource(variable corev1.EnvVar) string {
	switch from := variable.ValueFrom; {
	case from == nil:
		return variable.Value
	case from.FieldRef != nil:
		return "(the Pod's " + from.FieldRef.FieldPath + ")"
	}
	return "(valueFrom)"
}
