package leader

import (
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// A Deployment has its stamp in these annotations, and a ReplicaSet has them from when it was current. The
// template itself cannot tell, since a mutating webhook may have rewritten it.
const (
	annotationTemplate          = v1alpha1.GroupName + "/template-hash"
	annotationSupervisorImage   = v1alpha1.GroupName + "/supervisor-image"
	annotationSupervisorSecrets = v1alpha1.GroupName + "/supervisor-pull-secrets"
)

// stamp is a Record's, in parts. hash covers the template apart from where its supervisor comes from.
type stamp struct{ hash, supervisor, secrets string }

func (s stamp) String() string { return s.hash + " " + s.supervisor + " " + s.secrets }

func parseStamp(text string) (s stamp) {
	s.hash, text, _ = strings.Cut(text, " ")
	s.supervisor, s.secrets, _ = strings.Cut(text, " ")
	return s
}

// StampOf returns the stamp of the Record that a Deployment or a ReplicaSet was made from.
func StampOf(workload metav1.Object) string {
	annotations := workload.GetAnnotations()
	return stamp{annotations[annotationTemplate], annotations[annotationSupervisorImage], annotations[annotationSupervisorSecrets]}.String()
}

func (s stamp) annotate(workload *metav1.ObjectMeta) {
	for key, value := range map[string]string{annotationTemplate: s.hash, annotationSupervisorImage: s.supervisor, annotationSupervisorSecrets: s.secrets} {
		if value != "" {
			workload.Annotations[key] = value
		}
	}
}
