package inject

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/engine"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
	"github.com/kvcache-operator/kvcache-operator/webhook/inject/guard"
)

const (
	envConfigPath = "MOONCAKE_CONFIG_PATH"
	envMaster     = "MOONCAKE_MASTER"
	envDevice     = "MOONCAKE_DEVICE"
	envHostname   = "MOONCAKE_LOCAL_HOSTNAME"
	// peerToPeer is the metadata server that is none: clients and members ask each other.
	peerToPeer = "P2PHANDSHAKE"
)

// clientEnv returns the settings of Mooncake's client that a container gets unless it has its own. For the store's
// client the guard has the last word on those of TCP, so they serve other connectors and clients in other languages.
func clientEnv(target engine.Target) []corev1.EnvVar {
	if target.Protocol != base.Protocol(v1alpha1.ProtocolTCP) {
		return base.RPCTimeoutEnv()
	}
	stall := strconv.Itoa(target.StallSeconds())
	return append(base.RPCTimeoutEnv(),
		// Without the pool, a 0.3.12 client opens a connection for each buffer and runs out of ports.
		corev1.EnvVar{Name: "MC_TCP_ENABLE_CONNECTION_POOL", Value: "1"},
		// A batch has one transfer for each layer of each block. Mooncake cancels none that is queued, and
		// expires those that are pending, of which it takes at most this many.
		corev1.EnvVar{Name: "MC_TCP_MAX_QUEUED_TRANSFERS_PER_PEER", Value: "1"},
		corev1.EnvVar{Name: "MC_TCP_MAX_PENDING_ADMISSIONS_PER_PEER", Value: "65535"},
		corev1.EnvVar{Name: "MC_TCP_ADMISSION_TIMEOUT_MS", Value: "20000"},
		corev1.EnvVar{Name: "MC_TCP_PROGRESS_TIMEOUT_SEC", Value: stall},
		corev1.EnvVar{Name: "MC_TCP_STATUS_TIMEOUT_SEC", Value: stall},
	)
}

func (in *injection) configureGeneric() {
	in.forbidEnv(envConfigPath, "Mooncake would read that file instead of the injected variables")
	in.storeEnv(in.target.Address)
}

// storeEnv makes the container a client that lends no memory, by the variables that both SGLang and
// Mooncake's own Python configuration read.
func (in *injection) storeEnv(address string) {
	// The Pod may have the address with the guard's lock or without.
	if own, _ := in.line.Env(envMaster); own.Text != address && strings.TrimPrefix(own.Text, guard.Lock) == in.target.Address {
		in.setEnv(corev1.EnvVar{Name: envMaster, Value: address})
	}
	in.requireEnv(corev1.EnvVar{Name: envMaster, Value: address})
	in.requireEnv(corev1.EnvVar{Name: "MOONCAKE_TE_META_DATA_SERVER", Value: peerToPeer})
	in.requireEnv(corev1.EnvVar{Name: "MOONCAKE_GLOBAL_SEGMENT_SIZE", Value: "0"})
	in.requireEnv(base.FieldEnv(envHostname, "status.podIP"))
	in.requireEnv(corev1.EnvVar{Name: "MOONCAKE_PROTOCOL", Value: in.target.Protocol})
	in.offerEnv(corev1.EnvVar{Name: envDevice})
	if in.target.Tenant == "" {
		return
	}
	// A manifest can only know the domain, and a copy of a Pod may have an earlier tenant.
	tenant := corev1.EnvVar{Name: "MOONCAKE_TENANT_ID", Value: in.target.Tenant}
	if own, _ := in.line.Env(tenant.Name); own.Text != tenant.Value && tenants.Domain(own.Text) == tenants.Domain(tenant.Value) {
		in.setEnv(tenant)
	}
	in.requireEnv(tenant)
}

// offerEnv sets a variable unless the container has its own value.
func (in *injection) offerEnv(variable corev1.EnvVar) {
	isIt := func(given corev1.EnvVar) bool { return given.Name == variable.Name }
	if !slices.ContainsFunc(in.container.Env, isIt) && !slices.ContainsFunc(in.env, isIt) {
		in.env = append(in.env, variable)
	}
}

// setEnv gives a variable a value, in place of any that the container has.
func (in *injection) setEnv(variable corev1.EnvVar) {
	for i, given := range in.container.Env {
		if given.Name == variable.Name {
			in.container.Env[i] = variable
		}
	}
	in.offerEnv(variable)
}

// tunables are offered variables that a Pod has good reason to choose.
var tunables = []string{envHashSeed, envDevice, envPythonPath}

// writeEnv puts the new variables first, since the kubelet expands only those that come before a reference.
func (in *injection) writeEnv() {
	var hidden []string
	for _, variable := range in.env {
		mayCome := func(from corev1.EnvFromSource) bool { return strings.HasPrefix(variable.Name, from.Prefix) }
		if slices.Contains(tunables, variable.Name) && slices.ContainsFunc(in.container.EnvFrom, mayCome) {
			hidden = append(hidden, variable.Name)
		}
	}
	if len(hidden) > 0 {
		in.warn(in.path.Child("envFrom"), "the injected %s and MC_ variables win over any from here; to keep yours, name it in env",
			strings.Join(hidden, ", "))
	}
	in.container.Env = append(in.env, in.container.Env...)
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
				fmt.Sprintf("the Binding needs %s; remove the variable and it will be injected", tenants.Public(envSource(variable)))))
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
