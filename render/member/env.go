package member

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

const (
	envMemberMaster       = "MOONCAKE_MASTER"
	envMemberHostname     = "MOONCAKE_LOCAL_HOSTNAME"
	envMemberMetadata     = "MOONCAKE_TE_META_DATA_SERVER"
	envMemberSegmentSize  = "MOONCAKE_GLOBAL_SEGMENT_SIZE"
	envMemberBufferSize   = "MOONCAKE_LOCAL_BUFFER_SIZE"
	envMemberProtocol     = "MOONCAKE_PROTOCOL"
	envMemberSetupRetries = "MC_STORE_CLIENT_SETUP_RETRIES"
)

// EnvNames returns the variables that a group's extraEnv may not set: those rendered for any
// member, for a disk tier, and MOONCAKE_CONFIG_PATH, which would replace them all. A DRAM group may
// not set HiddenDeviceEnvNames either.
func EnvNames() []string {
	return append([]string{
		"MOONCAKE_CONFIG_PATH", envMemberMaster, envMemberHostname, envMemberMetadata,
		envMemberSegmentSize, envMemberBufferSize, envMemberProtocol, envMemberSetupRetries,
	}, diskEnvNames()...)
}

// ConfigKeys returns the -D keys that would override a rendered variable.
func ConfigKeys() []string {
	return []string{
		"master_server_address", "local_hostname", "metadata_server", "global_segment_size",
		"local_buffer_size", "protocol", "enable_ssd_offload", "ssd_offload_path",
	}
}

// HiddenDeviceEnvNames returns the variables by which a DRAM group declines the accelerators that
// a vendor's container runtime would otherwise hand it.
func HiddenDeviceEnvNames() []string {
	return []string{
		"NVIDIA_VISIBLE_DEVICES", "AMD_VISIBLE_DEVICES", "CAMBRICON_VISIBLE_DEVICES",
		"IX_VISIBLE_DEVICES", "MTHREADS_VISIBLE_DEVICES",
	}
}

const noDevices = "void"

func hiddenDevices() (env []corev1.EnvVar) {
	for _, name := range HiddenDeviceEnvNames() {
		env = append(env, corev1.EnvVar{Name: name, Value: noDevices})
	}
	return env
}

func (in Inputs) env() []corev1.EnvVar {
	group := &in.Group
	env := []corev1.EnvVar{
		{Name: envMemberMaster, Value: in.Master},
		base.FieldEnv(envMemberHostname, "status.podIP"),
		{Name: envMemberMetadata, Value: "P2PHANDSHAKE"},
		{Name: envMemberProtocol, Value: in.Protocol()},
		numberEnv(envMemberSegmentSize, group.CapacityPerMember.Value()),
		numberEnv(envMemberBufferSize, group.LocalBufferSize.Value()),
		// The service retries by itself and heeds SIGTERM between its tries, but not between these.
		numberEnv(envMemberSetupRetries, 2),
	}
	env = append(env, base.RPCTimeoutEnv()...)
	if in.IPv6 {
		env = append(env, base.IPv6Env())
	}
	if group.Medium == v1alpha1.MediumDRAM {
		env = append(env, hiddenDevices()...)
	}
	if disk := group.Disk(); disk != nil {
		env = append(env, diskEnv(disk)...)
	}
	// Server-side apply refuses a name that is listed twice.
	env = slices.DeleteFunc(env, func(rendered corev1.EnvVar) bool {
		return slices.ContainsFunc(group.ExtraEnv, func(extra corev1.EnvVar) bool { return extra.Name == rendered.Name })
	})
	return append(env, group.ExtraEnv...)
}

func numberEnv(name string, value int64) corev1.EnvVar {
	return corev1.EnvVar{Name: name, Value: strconv.FormatInt(value, 10)}
}
