package membership

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// ignoredRestart returns the request that a DaemonSet already had when this operator first reported on
// it. Acting on that would restart members for an upgrade or a restore.
func ignoredRestart(backend *v1alpha1.KVCacheBackend, set *appsv1.DaemonSet) string {
	for _, group := range backend.Status.Groups {
		if group.Name == set.Labels[v1alpha1.LabelGroup] && group.TemplateRevision > 0 {
			return group.IgnoredRestart
		}
	}
	return cut(set.Spec.Template.Annotations[base.AnnotationRolloutRestart], maxRestartRequest)
}

const maxRestartRequest = 64

// restartRequested reports whether a DaemonSet's Pod dates from before kubectl rollout restart. A
// DaemonSet that updates on delete does nothing about that itself.
func restartRequested(backend *v1alpha1.KVCacheBackend, set *appsv1.DaemonSet, pod *corev1.Pod) bool {
	request := set.Spec.Template.Annotations[base.AnnotationRolloutRestart]
	predatesRequest := request != "" && request != pod.Annotations[base.AnnotationRolloutRestart]
	return predatesRequest && cut(request, maxRestartRequest) != ignoredRestart(backend, set)
}
