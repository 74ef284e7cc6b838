package base

import (
	"maps"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// AnnotationSafeToEvict tells the Cluster Autoscaler whether it may remove a Pod's node.
const AnnotationSafeToEvict = "cluster-autoscaler.kubernetes.io/safe-to-evict"

// PodMeta returns a Pod template's metadata. The user's keys win over AnnotationSafeToEvict, and the operator's own over those.
// Karpenter's do-not-disrupt is not set, since a node that expires would wait for such a Pod for ever.
func (in PodInputs) PodMeta(backend string, component Component, extra *v1alpha1.PodMetadata) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{Labels: map[string]string{}, Annotations: map[string]string{AnnotationSafeToEvict: "false"}}
	if extra != nil {
		maps.Copy(meta.Labels, extra.Labels)
		maps.Copy(meta.Annotations, extra.Annotations)
	}
	if in.RestartedAt != "" {
		meta.Annotations[v1alpha1.AnnotationRestartedAt] = in.RestartedAt
	}
	maps.Copy(meta.Labels, Labels(backend, component))
	meta.Annotations[v1alpha1.AnnotationBackend] = backend
	return meta
}

// MergeResources lays the user's resources over the derived ones. A derived request yields to a
// lower limit, since the API server refuses a request above its limit.
func MergeResources(derived corev1.ResourceRequirements, user *corev1.ResourceRequirements) corev1.ResourceRequirements {
	merged := *derived.DeepCopy()
	if user == nil {
		return merged
	}
	for name, limit := range user.Limits {
		if request, derived := merged.Requests[name]; derived && request.Cmp(limit) > 0 {
			merged.Requests[name] = limit
		}
	}
	merged.Requests = overlay(merged.Requests, user.Requests)
	merged.Limits = overlay(merged.Limits, user.Limits)
	return merged
}

func overlay(base, over corev1.ResourceList) corev1.ResourceList {
	if base == nil {
		return over.DeepCopy()
	}
	maps.Copy(base, over)
	return base
}

// PodFinished reports whether none of a Pod's containers will run again.
func PodFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}
