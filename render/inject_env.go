package render

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

const envConfigPath = "MOONCAKE_CONFIG_PATH"

// storeEnv makes the container a client that lends no memory, by the variables that both SGLang and
// Mooncake's own Python configuration read.
func (in *injection) storeEnv() {
	in.requireEnv(corev1.EnvVar{Name: "MOONCAKE_MASTER", Value: in.target.Address})
	in.requireEnv(corev1.EnvVar{Name: "MOONCAKE_TE_META_DATA_SERVER", Value: "P2PHANDSHAKE"})
	in.requireEnv(corev1.EnvVar{Name: "MOONCAKE_GLOBAL_SEGMENT_SIZE", Value: "0"})
	in.requireEnv(FieldEnv("MOONCAKE_LOCAL_HOSTNAME", "status.podIP"))
	in.requireEnv(corev1.EnvVar{Name: "MOONCAKE_PROTOCOL", Value: in.target.Protocol})
	in.offerEnv(corev1.EnvVar{Name: "MOONCAKE_DEVICE"})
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

// requireEnv sets a variable, and refuses a container that gives it another value.
func (in *injection) requireEnv(variable corev1.EnvVar) {
	for i, given := range in.container.Env {
		if given.Name == variable.Name && envSource(given) != envSource(variable) {
			in.refuse(field.Invalid(in.path.Child("env").Index(i), given.Name+"="+envSource(given),
				fmt.Sprintf("the Binding needs %s; remove the variable and it will be injected", envSource(variable))))
		}
	}
	in.offerEnv(variable)
}

func (in *injection) forbidEnv(name, why string) {
	for i, given := range in.container.Env {
		if given.Name == name {
			in.refuse(field.Invalid(in.path.Child("env").Index(i), name+"="+envSource(given), why+"; remove the variable"))
		}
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
