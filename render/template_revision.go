package render

import (
	_ "embed"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// LatestTemplateRevision is the edition of the Pod templates that a new workload gets. A running one keeps
// its own until its Pods are replaced anyway, so a released revision never changes.
const LatestTemplateRevision int32 = 2

// memberUpgrades[i] turns a member's template of revision i+1 into the next. Leaders have had no change.
var memberUpgrades = [LatestTemplateRevision - 1]func(*corev1.PodTemplateSpec, *v1alpha1.MemberGroup){
	restartHungMember,
}

// annotationTemplateRevision records a workload's revision. One without it has revision 1.
const annotationTemplateRevision = v1alpha1.GroupName + "/template-revision"

// TemplateRevisionOf returns the template revision that a workload was rendered at.
func TemplateRevisionOf(workload metav1.Object) int32 {
	revision, err := strconv.ParseInt(workload.GetAnnotations()[annotationTemplateRevision], 10, 32)
	if err != nil {
		return 1
	}
	return int32(revision)
}

func recordTemplateRevision(meta *metav1.ObjectMeta, revision int32) {
	if revision > 1 {
		meta.Annotations[annotationTemplateRevision] = strconv.Itoa(int(revision))
	}
}

// keptMemberTemplate returns the earliest revision of a group's template that is in use, or else the latest.
func keptMemberTemplate(cfg Config, backend *v1alpha1.KVCacheBackend, group *v1alpha1.MemberGroup, inUse map[Revision]bool) (corev1.PodTemplateSpec, int32) {
	template := memberTemplate(cfg, backend, group)
	for revision := int32(1); ; revision++ {
		stampRevision(&template)
		if revision == LatestTemplateRevision || inUse[RevisionOf(template.Annotations)] {
			return template, revision
		}
		delete(template.Annotations, AnnotationRevision)
		memberUpgrades[revision-1](&template, group)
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
