package render

import (
	"cmp"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// LatestTemplateRevision is the edition of the Pod templates that a new workload gets. A running one keeps
// its own until its Pods are replaced anyway, so a released revision never changes.
const LatestTemplateRevision int32 = 2

// Element i of these turns a template of revision i+1 into the next.
var (
	leaderUpgrades = [LatestTemplateRevision - 1]func(*corev1.PodTemplateSpec){resistConsolidation}
	memberUpgrades = [LatestTemplateRevision - 1]func(*corev1.PodTemplateSpec, *v1alpha1.MemberGroup, v1alpha1.Protocol){memberRevision2}
)

func (c Config) leaderTemplateRevision() int32 {
	return cmp.Or(c.leaderRevision, LatestTemplateRevision)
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
		memberUpgrades[revision-1](&template, group, backend.TransportOf(group).Protocol)
	}
}
