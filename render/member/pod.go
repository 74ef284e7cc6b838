package member

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// Container names the container that runs the store's member.
const Container = "member"

const (
	portOption        = "--port"
	memberScratchPath = "/tmp"
	// memberStopSeconds covers a member whose leader is away, and which tries to unmount all the same.
	memberStopSeconds = 45
)

// MountPaths returns the paths at which the operator mounts volumes in a member.
func MountPaths() []string { return []string{memberScratchPath, memberDiskPath} }

func (in Inputs) template(backend string) corev1.PodTemplateSpec {
	group := &in.Group
	template := corev1.PodTemplateSpec{
		ObjectMeta: in.PodMeta(backend, base.ComponentMember, group.PodMetadata),
		Spec: corev1.PodSpec{
			Containers:                    []corev1.Container{in.container()},
			ServiceAccountName:            base.MemberAccountName(backend),
			AutomountServiceAccountToken:  new(in.ReadsLease()),
			EnableServiceLinks:            new(false),
			ImagePullSecrets:              in.ImagePullSecrets,
			PriorityClassName:             group.PriorityClassName,
			SecurityContext:               in.PodSecurity(),
			TerminationGracePeriodSeconds: new(in.moveSeconds() + in.LingerSeconds + memberStopSeconds),
			// As PID 1 a member that is still starting would drop SIGTERM, and run through the whole grace period.
			ShareProcessNamespace: new(true),
		},
	}
	template.Labels[v1alpha1.LabelGroup] = group.Name
	template.Annotations[annotationMoveSeconds] = strconv.FormatInt(in.moveSeconds(), 10)
	pod := &template.Spec
	if group.RuntimeClassName != "" {
		pod.RuntimeClassName = &group.RuntimeClassName
	}
	mountInMember(pod, corev1.VolumeMount{Name: "tmp", MountPath: memberScratchPath}, corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}})
	addHostPaths(pod, group.HostPaths)
	if OnHostNetwork(group.Transport.Protocol) {
		addFabric(pod, group.Port)
	}
	base.MergeSecurity(pod.Containers[0].SecurityContext, group.SecurityContext)
	if group.Disk() != nil {
		in.addDiskTier(pod)
	}
	if added := &pod.Containers[0].SecurityContext.Capabilities.Add; group.Transport.Protocol == v1alpha1.ProtocolRDMA && !slices.Contains(*added, bindsMemory) {
		*added = append(*added, bindsMemory)
	}
	return template
}

func (in Inputs) container() corev1.Container {
	group := &in.Group
	return corev1.Container{
		Name:                     Container,
		Image:                    in.Image,
		ImagePullPolicy:          in.PullPolicy(),
		Command:                  in.command(),
		Args:                     memberArgs(group),
		Env:                      in.env(),
		Resources:                resources(group),
		SecurityContext:          base.RestrictedContainer(),
		ReadinessProbe:           readinessProbe(group.Port),
		LivenessProbe:            livenessProbe(group.Port),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

func memberArgs(group *v1alpha1.MemberGroup) []string {
	args := []string{portOption, strconv.Itoa(int(group.Port))}
	for _, arg := range group.ExtraArgs {
		args = append(args, "-D", strings.TrimLeft(arg, "-"))
	}
	return args
}

func addHostPaths(pod *corev1.PodSpec, paths []v1alpha1.HostPath) {
	for i, path := range paths {
		mount := corev1.VolumeMount{Name: "host-" + strconv.Itoa(i), MountPath: cmp.Or(path.MountPath, path.Path), ReadOnly: path.ReadOnly}
		mountInMember(pod, mount, hostPathVolume(path.Path, path.Type))
	}
}

func hostPathVolume(path string, kind corev1.HostPathType) corev1.VolumeSource {
	return corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path, Type: &kind}}
}

// mountInMember adds a volume and mounts it in the Pod's first container.
func mountInMember(pod *corev1.PodSpec, mount corev1.VolumeMount, source corev1.VolumeSource) {
	pod.Volumes = append(pod.Volumes, corev1.Volume{Name: mount.Name, VolumeSource: source})
	pod.Containers[0].VolumeMounts = append(pod.Containers[0].VolumeMounts, mount)
}
