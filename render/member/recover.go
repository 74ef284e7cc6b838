package member

import (
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// Recover implements base.Inputs.
func (Inputs) Recover(template *corev1.PodTemplateSpec) Inputs {
	pod, settings, container := base.RecoverPod(template, Container)
	env := map[string]string{}
	for _, variable := range container.Env {
		env[variable.Name] = variable.Value
	}
	settings.NodeSelector, settings.Tolerations = nil, nil
	settings.ExtraEnv = slices.DeleteFunc(settings.ExtraEnv, func(v corev1.EnvVar) bool { return v.Name == envMemberProtocol })
	capacity, _ := strconv.ParseInt(env[envMemberSegmentSize], 10, 64)
	in := Inputs{PodInputs: pod, Master: env[envMemberMaster], Group: v1alpha1.MemberGroup{
		Name: template.Labels[v1alpha1.LabelGroup], Medium: v1alpha1.MediumVRAM, CapacityPerMember: v1alpha1.Size(capacity),
		Port: portOf(container.Args), Transport: &v1alpha1.Transport{Protocol: protocolNamed(env[envMemberProtocol])},
		PodSettings: settings, SecurityContext: container.SecurityContext, RuntimeClassName: ptr.Deref(template.Spec.RuntimeClassName, ""),
	}}
	in.IPv6 = env[base.IPv6Env().Name] != ""
	if env[HiddenDeviceEnvNames()[0]] == noDevices {
		in.Group.Medium = v1alpha1.MediumDRAM
	}
	if security := container.SecurityContext; security != nil && security.Capabilities != nil && in.Group.Transport.Protocol == v1alpha1.ProtocolRDMA {
		security.Capabilities.Add = slices.DeleteFunc(security.Capabilities.Add, func(c corev1.Capability) bool { return c == bindsMemory })
	}
	in.recoverPaths(&template.Spec, container.VolumeMounts)
	moveSeconds, err := strconv.ParseInt(template.Annotations[annotationMoveSeconds], 10, 32)
	if err == nil {
		in.setMoveSeconds(new(int32(moveSeconds)))
	}
	if in.Group.Disk() != nil {
		in.LingerSeconds = ptr.Deref(template.Spec.TerminationGracePeriodSeconds, 0) - moveSeconds - memberStopSeconds
	}
	return in
}

func (in *Inputs) recoverPaths(pod *corev1.PodSpec, mounts []corev1.VolumeMount) {
	for _, volume := range pod.Volumes {
		if i := slices.IndexFunc(mounts, func(m corev1.VolumeMount) bool { return m.Name == volume.Name }); i >= 0 && volume.HostPath != nil {
			if volume.Name == DiskVolume {
				in.Group.LocalDisks = []v1alpha1.LocalDisk{{Path: volume.HostPath.Path}}
				continue
			}
			in.Group.HostPaths = append(in.Group.HostPaths, v1alpha1.HostPath{
				Path: volume.HostPath.Path, Type: ptr.Deref(volume.HostPath.Type, ""), MountPath: mounts[i].MountPath, ReadOnly: mounts[i].ReadOnly,
			})
		}
	}
	for _, check := range pod.InitContainers {
		if check.Name == DiskCheckContainer && len(check.Command) > 0 {
			wait, _ := strconv.Atoi(check.Command[len(check.Command)-1])
			in.ClientTTLSeconds = wait - expirySeconds
		}
	}
}

func portOf(args []string) int32 {
	if i := slices.Index(args, portOption) + 1; i > 0 && i < len(args) {
		port, _ := strconv.ParseInt(args[i], 10, 32)
		return int32(port)
	}
	return v1alpha1.DefaultMemberPort
}

func protocolNamed(name string) v1alpha1.Protocol {
	for _, protocol := range []v1alpha1.Protocol{v1alpha1.ProtocolRDMA, v1alpha1.ProtocolEFA, v1alpha1.ProtocolCANN} {
		if base.Protocol(protocol) == name {
			return protocol
		}
	}
	return v1alpha1.ProtocolTCP
}
