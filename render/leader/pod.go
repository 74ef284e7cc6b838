package leader

import (
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

const (
	// Container names the container that runs the master.
	Container = "leader"
	// LabelElection holds the Elector under which a leader Pod runs.
	LabelElection = v1alpha1.GroupName + "/election"
)

// ElectionOf returns the Elector that the labels of a leader Pod or template record.
func ElectionOf(labels map[string]string) v1alpha1.ElectionBackend {
	return v1alpha1.ElectionBackend(labels[LabelElection])
}

// The master replaces its policy file by rename, so it is given a link in a writable directory to
// the mounted ConfigMap. The link is made before each start, which an init container cannot do.
const (
	masterProgram = "mooncake_master"

	policySourceDir = "/etc/kvcache/policy"
	policyLinkDir   = "/var/lib/kvcache/policy"
	policySource    = policySourceDir + "/" + base.PolicyKey
	policyLink      = policyLinkDir + "/" + base.PolicyKey
	linkPolicy      = "ln -sf " + policySource + " " + policyLink + " || exit; "
)

// execMaster runs its arguments, with the real master in place of the wheel's Python launcher. Up to
// 0.3.11 that launcher first changes the master's mode, which only root may do, on a writable root.
const execMaster = `if head -c 1024 "$(command -v "$1")" 2>&1 | grep -q 'from mooncake.cli import main'; then ` +
	`real=$(python3 -c 'import importlib.util as u; print(u.find_spec("mooncake").submodule_search_locations[0])')/$1; ` +
	`[ -x "$real" ] && shift && set -- "$real" "$@"; fi; exec "$@"`

func (in Inputs) template(cfg base.Config, backend string) corev1.PodTemplateSpec {
	const stopSeconds = 10
	leader := &in.Leader
	elected := leader.Mode().Elected
	template := corev1.PodTemplateSpec{
		ObjectMeta: in.PodMeta(backend, base.ComponentLeader, leader.PodMetadata),
		Spec: corev1.PodSpec{
			Containers:                   []corev1.Container{in.container(cfg, backend)},
			ImagePullSecrets:             slices.Clone(in.ImagePullSecrets),
			SecurityContext:              in.PodSecurity(),
			AutomountServiceAccountToken: new(elected),
			// Left out, this would keep an elected template's value, through its deprecated alias.
			ServiceAccountName:            "default",
			EnableServiceLinks:            new(false),
			TerminationGracePeriodSeconds: new(int64(stopSeconds)),
			// As PID 1 an electing master ignores SIGTERM, and serves on through the grace period.
			ShareProcessNamespace: new(true),
			NodeSelector:          leader.NodeSelector,
			Tolerations:           leader.Tolerations,
			Affinity:              leader.Affinity,
			PriorityClassName:     leader.PriorityClassName,
		},
	}
	template.Labels[LabelElection] = string(leader.Election())
	pod := &template.Spec
	base.MergeSecurity(pod.Containers[0].SecurityContext, leader.SecurityContext)
	mount(pod, scratch("tmp"), "/tmp", false)
	if elected {
		pod.ServiceAccountName = base.LeaderName(backend)
		pod.TopologySpreadConstraints = spread(backend)
	}
	if leader.MultiTenancyEnabled() {
		mount(pod, policyVolume(backend), policySourceDir, true)
		mount(pod, scratch("policy-link"), policyLinkDir, false)
	}
	switch {
	case leader.Mode().Supervised:
		in.supervise(cfg, backend, &template)
	case leader.MultiTenancyEnabled():
		pod.Containers[0].Command = masterCommand(linkPolicy + execMaster)
	}
	return template
}

func masterCommand(script string) []string { return []string{"sh", "-c", script, "sh", masterProgram} }

func (in Inputs) container(cfg base.Config, backend string) corev1.Container {
	leader := &in.Leader
	var env []corev1.EnvVar
	if leader.Mode().Elected {
		env = append(env, base.FieldEnv("POD_IP", "status.podIP"))
	}
	return corev1.Container{
		Name:            Container,
		Image:           in.Image,
		ImagePullPolicy: in.PullPolicy(),
		Command:         masterCommand(execMaster),
		Args:            append(in.flags(cfg, backend), leader.ExtraArgs...),
		Env:             append(env, leader.ExtraEnv...),
		Ports:           ports(),
		Resources: base.MergeResources(corev1.ResourceRequirements{Requests: corev1.ResourceList{
			corev1.ResourceCPU:    resource.MustParse("100m"),
			corev1.ResourceMemory: resource.MustParse("256Mi"),
		}}, leader.Resources),
		// A standby answers /health with 200, so readiness asks for something that only a leader has.
		ReadinessProbe:           &corev1.Probe{ProbeHandler: adminRoute("/get_all_segments"), PeriodSeconds: 1, TimeoutSeconds: 5, FailureThreshold: 3},
		LivenessProbe:            &corev1.Probe{ProbeHandler: adminRoute("/health"), PeriodSeconds: 10, TimeoutSeconds: 5, FailureThreshold: 6},
		SecurityContext:          base.RestrictedContainer(),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
}

// These tell a running leader's settings.
const (
	flagTenants         = "-enable_multi_tenants=true"
	flagDisks           = "-enable_offload=true"
	flagDisksOnEviction = "-offload_on_evict=true"
	flagIPv6            = "-metrics_host=::"
)

func (in Inputs) flags(cfg base.Config, backend string) []string {
	leader := &in.Leader
	allocation := "free_ratio_first"
	if leader.Allocation() == v1alpha1.AllocationRandom {
		allocation = "random"
	}
	flags := []string{fmt.Sprint("-rpc_port=", base.RPCPort), fmt.Sprint("-metrics_port=", base.AdminPort), "-allocation_strategy=" + allocation}
	flags = append(flags, base.PromptExpiryFlags()...)
	if leader.Mode().Native {
		// The address is the replica's identity. Replicas that share the default one all serve.
		flags = append(flags, "-enable_ha=true", "-ha_backend_type=k8s", "-ha_backend_connstring="+leaseReference(cfg, backend), "-rpc_address=$(POD_IP)")
	}
	if in.IPv6 {
		flags = append(flags, ipv6Flags(leader)...)
	}
	if leader.MultiTenancyEnabled() {
		flags = append(flags, flagTenants, "-tenant_quota_connector_type=file", "-tenant_quota_connector_uri="+policyLink)
	}
	if in.DiskWrites == v1alpha1.DiskWritesAlways {
		flags = append(flags, flagDisks)
	} else if in.DiskWrites != "" {
		// Without forced eviction, a member whose disk is full or absent never frees memory.
		flags = append(flags, flagDisks, flagDisksOnEviction, "-offload_force_evict=true")
	}
	return flags
}

func leaseReference(cfg base.Config, backend string) string {
	return cfg.StoreNamespace + "/" + base.LeaderName(backend)
}

func ports() []corev1.ContainerPort {
	return []corev1.ContainerPort{
		{Name: "rpc", ContainerPort: base.RPCPort, Protocol: corev1.ProtocolTCP},
		{Name: "admin", ContainerPort: base.AdminPort, Protocol: corev1.ProtocolTCP},
	}
}

func adminRoute(path string) corev1.ProbeHandler {
	return corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromInt32(base.AdminPort)}}
}

// spread counts only Pods of the same template, so that the outgoing ones do not crowd the new together.
func spread(backend string) []corev1.TopologySpreadConstraint {
	return []corev1.TopologySpreadConstraint{{
		MaxSkew:           1,
		TopologyKey:       corev1.LabelHostname,
		WhenUnsatisfiable: corev1.ScheduleAnyway,
		LabelSelector:     &metav1.LabelSelector{MatchLabels: base.Selector(backend, base.ComponentLeader)},
		MatchLabelKeys:    []string{appsv1.DefaultDeploymentUniqueLabelKey},
	}}
}

func policyVolume(backend string) corev1.Volume {
	return corev1.Volume{Name: "policy", VolumeSource: corev1.VolumeSource{
		ConfigMap: &corev1.ConfigMapVolumeSource{LocalObjectReference: corev1.LocalObjectReference{Name: base.PolicyName(backend)}},
	}}
}

func scratch(name string) corev1.Volume {
	return corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}}
}

func mount(pod *corev1.PodSpec, volume corev1.Volume, path string, readOnly bool) {
	pod.Volumes = append(pod.Volumes, volume)
	container := &pod.Containers[0]
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: volume.Name, MountPath: path, ReadOnly: readOnly})
}

// ipv6Flags has the master listen on both families.
func ipv6Flags(leader *v1alpha1.Leader) []string {
	flags := []string{flagIPv6}
	// Under its own election the master binds the Pod's address already.
	if !leader.Mode().Native {
		flags = append(flags, "-rpc_address=::")
	}
	return flags
}
