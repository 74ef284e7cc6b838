package member

import (
	_ "embed"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

func memberRevision2(template *corev1.PodTemplateSpec, group *v1alpha1.MemberGroup, protocol v1alpha1.Protocol) {
	member := &template.Spec.Containers[0]
	restartHungMember(template, group)
	base.ResistConsolidation(template)
	// Revision 1 names transports that the store refuses.
	if i := slices.IndexFunc(member.Env, func(v corev1.EnvVar) bool { return v.Name == envMemberProtocol }); member.Env[i].Value == revision1Protocol(protocol) {
		member.Env[i].Value = base.Protocol(protocol)
	}
	// Where the NICs span NUMA nodes the store calls mbind, which the default seccomp profile ties to this capability.
	if capabilities := member.SecurityContext.Capabilities; protocol == v1alpha1.ProtocolRDMA && !slices.Contains(capabilities.Add, "SYS_NICE") {
		capabilities.Add = append(capabilities.Add, "SYS_NICE")
	}
}

//go:embed alive.py
var memberAliveScript string

// restartHungMember has the kubelet kill a member that has been silent for longer than the leader's
// client_ttl, by when its keys are lost in any case. Its clients are then refused at once. Otherwise each
// waits for a minute, and its transfers may still land afterwards, in memory that it has put to other use.
func restartHungMember(template *corev1.PodTemplateSpec, group *v1alpha1.MemberGroup) {
	template.Spec.Containers[0].LivenessProbe = &corev1.Probe{
		// The REST server has no route that succeeds without the leader, which rules out httpGet.
		ProbeHandler:                  corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: pythonCommand(memberAliveScript, strconv.Itoa(int(group.Port)))}},
		PeriodSeconds:                 5,
		TimeoutSeconds:                5,
		FailureThreshold:              3,
		TerminationGracePeriodSeconds: new(int64(1)),
	}
}

var memberUpgrades = [base.LatestTemplateRevision - 1]func(*corev1.PodTemplateSpec, *v1alpha1.MemberGroup, v1alpha1.Protocol){memberRevision2}

// keptMemberTemplate returns the earliest revision of a group's template that is in use, or else the latest.
func keptMemberTemplate(cfg base.Config, backend *v1alpha1.KVCacheBackend, group *v1alpha1.MemberGroup, inUse map[Revision]bool) (corev1.PodTemplateSpec, int32) {
	template := memberTemplate(cfg, backend, group)
	for revision := int32(1); ; revision++ {
		stampRevision(&template)
		if revision == base.LatestTemplateRevision || inUse[RevisionOf(template.Annotations)] {
			return template, revision
		}
		delete(template.Annotations, AnnotationRevision)
		memberUpgrades[revision-1](&template, group, backend.TransportOf(group).Protocol)
	}
}
