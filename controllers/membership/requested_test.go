package membership

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

func TestARolloutRestartFromBeforeAnUpgradeRestartsNothing(t *testing.T) {
	backend, set := new(v1alpha1.KVCacheBackend), new(appsv1.DaemonSet)
	set.Labels, set.Spec.Template.Annotations = map[string]string{v1alpha1.LabelGroup: "a"}, map[string]string{base.AnnotationRolloutRestart: "last year"}
	backend.Status.Groups = []v1alpha1.GroupStatus{{Name: "a"}}
	for range 2 {
		if restartRequested(backend, set, new(corev1.Pod)) {
			t.Errorf("it is taken for a request under %+v", backend.Status.Groups)
		}
		backend.Status.Groups = []v1alpha1.GroupStatus{{Name: "a", TemplateRevision: 1, IgnoredRestart: ignoredRestart(backend, set)}}
	}
	if set.Spec.Template.Annotations[base.AnnotationRolloutRestart] = "today"; !restartRequested(backend, set, new(corev1.Pod)) {
		t.Error("a later one is ignored too")
	}
}
