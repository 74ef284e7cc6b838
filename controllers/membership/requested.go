package membership

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// annotationRestartedAt is what kubectl rollout restart sets on a template. A DaemonSet that updates on delete does nothing about it.
const annotationRestartedAt = "kubectl.kubernetes.io/restartedAt"

// ignoredRestart returns the request that a DaemonSet already had when this operator first reported on
// it. Acting on that would restart members for an upgrade or a restore.
func ignoredRestart(backend *v1alpha1.KVCacheBackend, set *appsv1.DaemonSet) string {
	for _, group := range backend.Status.Groups {
		if group.Name == set.Labels[v1alpha1.LabelGroup] && group.TemplateRevision > 0 {
			return group.IgnoredRestart
		}
	}
	return cut(set.Spec.Template.Annotations[annotationRestartedAt], maxRestartRequest)
}

const maxRestartRequest = 64

// restartRequested reports whether a DaemonSet's Pod dates from before kubectl rollout restart.
func restartRequested(backend *v1alpha1.KVCacheBackend, set *appsv1.DaemonSet, pod *corev1.Pod) bool {
	request := set.Spec.Template.Annotations[annotationRestartedAt]
	predatesRequest := request != "" && request != pod.Annotations[annotationRestartedAt]
	return predatesRequest && cut(request, maxRestartRequest) != ignoredRestart(backend, set)
}

// staying leaves out the groups that are about to restart anyway, which so take the latest template revision.
func staying(backend *v1alpha1.KVCacheBackend, sets []*appsv1.DaemonSet, pods []*corev1.Pod) ([]*appsv1.DaemonSet, []*corev1.Pod) {
	var kept []*appsv1.DaemonSet
	for _, set := range sets {
		own := func(pod *corev1.Pod) bool { return metav1.IsControlledBy(pod, set) }
		if slices.ContainsFunc(pods, func(pod *corev1.Pod) bool { return restartRequested(backend, set, pod) && own(pod) }) {
			pods = slices.DeleteFunc(slices.Clone(pods), own)
		} else {
			kept = append(kept, set)
		}
	}
	return kept, pods
}
