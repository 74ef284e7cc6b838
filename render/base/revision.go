package base

import (
	"cmp"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// LatestTemplateRevision is the edition of the Pod templates that a new workload gets. A running one keeps
// its own until its Pods are replaced anyway, so a released revision never changes.
const LatestTemplateRevision int32 = 2

func (c Config) LeaderTemplateRevision() int32 {
	return cmp.Or(c.LeaderRevision, LatestTemplateRevision)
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

func RecordTemplateRevision(meta *metav1.ObjectMeta, revision int32) {
	if revision > 1 {
		meta.Annotations[annotationTemplateRevision] = strconv.Itoa(int(revision))
	}
}
