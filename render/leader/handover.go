package leader

import (
	"encoding/json"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// LabelHandover is KeepCache on the leader Pods that run with that setting, and absent from the others.
const LabelHandover = v1alpha1.GroupName + "/handover"

const (
	// HandoverPort is where supervisors fetch each other's snapshots.
	HandoverPort = base.AdminPort + 1
	handoverDir  = "/var/lib/kvcache/handover"
	// handoverStopSeconds is three minutes for a successor to start, one for it to win, and one to write and send the snapshot.
	handoverStopSeconds = 300
	// handoverLivenessFailures outlasts the fetch and the restore, during which nothing answers. The supervisor itself notices a hang.
	handoverLivenessFailures = 60

	// EnvTemplate tells a supervisor which template its Pod has.
	EnvTemplate = "KVCACHE_TEMPLATE"
)

// keepCache prepares a leader's template for hand-overs, and returns the supervisor's flags for them.
func keepCache(template *corev1.PodTemplateSpec) []string {
	template.Labels[LabelHandover] = string(v1alpha1.HandoverKeepCache)
	pod := &template.Spec
	pod.TerminationGracePeriodSeconds = new(int64(handoverStopSeconds))
	mount(pod, scratch("handover"), handoverDir, false)
	leader := &pod.Containers[0]
	leader.LivenessProbe.FailureThreshold = handoverLivenessFailures
	leader.Ports = append(leader.Ports, corev1.ContainerPort{Name: "handover", ContainerPort: HandoverPort, Protocol: corev1.ProtocolTCP})
	leader.Env = append(leader.Env, base.FieldEnv(EnvTemplate, "metadata.labels['"+appsv1.DefaultDeploymentUniqueLabelKey+"']"))
	return []string{"--handover-dir=" + handoverDir + "/snapshots", "--handover-port=" + strconv.Itoa(HandoverPort), "--template=$(" + EnvTemplate + ")"}
}

// KeepsCache reports whether a leader Pod or template with these labels hands its index over.
func KeepsCache(labels map[string]string) bool {
	return labels[LabelHandover] == string(v1alpha1.HandoverKeepCache)
}

// HandoverReady returns what the supervisor that holds a Lease has written there of its fitness to hand over. The Lease may be nil.
func HandoverReady(lease *coordinationv1.Lease) (report metav1.Condition, written bool) {
	written = lease != nil && json.Unmarshal([]byte(lease.Annotations[v1alpha1.AnnotationHandoverReady]), &report) == nil
	return report, written
}

// KeepsLog reports whether the last holder of a Lease has an index that outlives its master. The Lease may be nil.
func KeepsLog(lease *coordinationv1.Lease) bool {
	report, _ := HandoverReady(lease)
	return report.Reason == v1alpha1.ReasonLogged || report.Reason == v1alpha1.ReasonPruningFailed
}
