package leader

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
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

// What a leader Deployment's template was rendered from. The template itself cannot tell, since a
// mutating webhook may have rewritten it.
const (
	annotationLeaderTemplate    = v1alpha1.GroupName + "/template-hash"
	annotationSupervisorImage   = v1alpha1.GroupName + "/supervisor-image"
	annotationSupervisorSecrets = v1alpha1.GroupName + "/supervisor-pull-secrets"
)

// supervise puts the supervisor in front of the master.
func supervise(cfg base.Config, backend *v1alpha1.KVCacheBackend, template *corev1.PodTemplateSpec) {
	pod := &template.Spec
	volume := leaderScratch("supervisor")
	mountInLeader(pod, volume, supervisorDir, true)
	leader := &pod.Containers[0]
	leader.Command = []string{supervisorDir + supervisorProgram, "run", "--lease=" + leaseReference(cfg, backend), "--address=$(POD_IP)"}
	if backend.MultiTenancyEnabled() {
		leader.Command = append(leader.Command, "--policy-source="+policySource, "--policy-link="+policyLink)
	}
	if backend.Leader().KeepsCache() {
		leader.Command = append(leader.Command, keepCache(template)...)
	}
	leader.Command = append(leader.Command, "--", masterProgram)
	pod.InitContainers = []corev1.Container{{
		Name:         SupervisorInitContainer,
		Image:        cfg.SupervisorImage,
		Command:      []string{supervisorProgram, "install", supervisorDir},
		VolumeMounts: []corev1.VolumeMount{{Name: volume.Name, MountPath: supervisorDir}},
		// The same resources cost the Pod nothing more, keep its QoS class, and satisfy the same quota.
		Resources:                *leader.Resources.DeepCopy(),
		SecurityContext:          leader.SecurityContext.DeepCopy(),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}}
	for _, name := range cfg.SupervisorPullSecrets {
		if secret := (corev1.LocalObjectReference{Name: name}); !slices.Contains(pod.ImagePullSecrets, secret) {
			pod.ImagePullSecrets = append(pod.ImagePullSecrets, secret)
		}
	}
}

// leaderTemplateHash identifies a template apart from where its supervisor comes from.
func leaderTemplateHash(cfg base.Config, backend *v1alpha1.KVCacheBackend) string {
	cfg.SupervisorImage, cfg.SupervisorPullSecrets = "", nil
	return base.Hash(leaderTemplate(cfg, backend))
}

func recordSupervisor(cfg base.Config, deployment *appsv1.Deployment) {
	deployment.Annotations[annotationSupervisorImage] = cfg.SupervisorImage
	if len(cfg.SupervisorPullSecrets) > 0 {
		deployment.Annotations[annotationSupervisorSecrets] = strings.Join(cfg.SupervisorPullSecrets, ",")
	}
}

// KeepSupervisor returns cfg with the supervisor and the template revision that a live Deployment was
// rendered with, unless its template has to change anyway. So a new operator restarts no leader.
func KeepSupervisor(cfg base.Config, backend *v1alpha1.KVCacheBackend, live *appsv1.Deployment) base.Config {
	kept, _ := KeepLeader(cfg, backend, live)
	return kept
}

// KeepLeader is KeepSupervisor for a Deployment or for one of its ReplicaSets, which has the annotations
// that the Deployment had when it was current. It also reports whether the spec still renders to that workload.
func KeepLeader(cfg base.Config, backend *v1alpha1.KVCacheBackend, workload metav1.Object) (_ base.Config, unchanged bool) {
	kept, annotations := cfg, workload.GetAnnotations()
	kept.LeaderRevision = min(max(base.TemplateRevisionOf(workload), 1), base.LatestTemplateRevision)
	if annotations[annotationLeaderTemplate] != leaderTemplateHash(kept, backend) {
		return cfg, false
	}
	if image := annotations[annotationSupervisorImage]; image != "" {
		kept.SupervisorImage = image
		kept.SupervisorPullSecrets = strings.FieldsFunc(annotations[annotationSupervisorSecrets], func(r rune) bool { return r == ',' })
	}
	return kept, true
}

// SameTemplate reports whether two leader Deployments were rendered with the same Pod template.
func SameTemplate(a, b *appsv1.Deployment) bool {
	return !slices.ContainsFunc([]string{annotationLeaderTemplate, annotationSupervisorImage, annotationSupervisorSecrets},
		func(key string) bool { return a.Annotations[key] != b.Annotations[key] })
}
