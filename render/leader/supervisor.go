package leader

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// SupervisorInitContainer names the init container that copies the supervisor into a leader Pod.
const SupervisorInitContainer = "install-supervisor"

// SupervisorExitHung is the exit code of a supervisor that has killed a master for not answering.
const SupervisorExitHung = 75

const (
	supervisorProgram = "/kvcache-supervisor"
	supervisorDir     = "/opt/kvcache"
)

// supervise puts the supervisor in front of the master.
func (in Inputs) supervise(cfg base.Config, backend string, template *corev1.PodTemplateSpec) {
	pod := &template.Spec
	volume := scratch("supervisor")
	mount(pod, volume, supervisorDir, true)
	leader := &pod.Containers[0]
	leader.Command = []string{supervisorDir + supervisorProgram, "run", "--lease=" + leaseReference(cfg, backend), "--address=$(POD_IP)"}
	if in.Leader.MultiTenancyEnabled() {
		leader.Command = append(leader.Command, "--policy-source="+policySource, "--policy-link="+policyLink)
	}
	if in.Leader.KeepsCache() {
		leader.Command = append(leader.Command, keepCache(template)...)
	}
	leader.Command = append(leader.Command, "--", masterProgram)
	pod.InitContainers = []corev1.Container{{
		Name:         SupervisorInitContainer,
		Command:      []string{supervisorProgram, "install", supervisorDir},
		VolumeMounts: []corev1.VolumeMount{{Name: volume.Name, MountPath: supervisorDir}},
		// The same resources cost the Pod nothing more, keep its QoS class, and satisfy the same quota.
		Resources:                *leader.Resources.DeepCopy(),
		SecurityContext:          leader.SecurityContext.DeepCopy(),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}}
}

// addSupervisor says where a supervised Pod gets its supervisor from.
func addSupervisor(cfg base.Config, pod *corev1.PodSpec) {
	pod.InitContainers[0].Image = cfg.SupervisorImage
	for _, name := range cfg.SupervisorPullSecrets {
		if secret := (corev1.LocalObjectReference{Name: name}); !slices.Contains(pod.ImagePullSecrets, secret) {
			pod.ImagePullSecrets = append(pod.ImagePullSecrets, secret)
		}
	}
}
