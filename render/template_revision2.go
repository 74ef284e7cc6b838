package render

import (
	_ "embed"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

func memberRevision2(template *corev1.PodTemplateSpec, group *v1alpha1.MemberGroup, protocol v1alpha1.Protocol) {
	member := &template.Spec.Containers[0]
	restartHungMember(template, group)
	resistConsolidation(template)
	// Revision 1 names transports that the store refuses.
	if i := slices.IndexFunc(member.Env, func(v corev1.EnvVar) bool { return v.Name == envMemberProtocol }); member.Env[i].Value == revision1Protocol(protocol) {
		member.Env[i].Value = Protocol(protocol)
	}
	// Where the NICs span NUMA nodes the store calls mbind, which the default seccomp profile ties to this capability.
	if capabilities := member.SecurityContext.Capabilities; protocol == v1alpha1.ProtocolRDMA && !slices.Contains(capabilities.Add, "SYS_NICE") {
		capabilities.Add = append(capabilities.Add, "SYS_NICE")
	}
}

// resistConsolidation asks node autoscalers not to evict a Pod to save a node, unless its podMetadata says otherwise.
func resistConsolidation(template *corev1.PodTemplateSpec) {
	for key, value := range map[string]string{
		"karpenter.sh/do-not-disrupt":                    "true",
		"cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
	} {
		if _, given := template.Annotations[key]; !given {
			template.Annotations[key] = value
		}
	}
}

//go:embed member_alive.py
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
