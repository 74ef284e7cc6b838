package informers

import (
	"slices"
	"unique"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/engine"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

// The functions in this file shrink an object before a cache keeps it.

func trimMetadata(object metav1.Object) {
	object.SetManagedFields(nil)
	object.SetNamespace(shared(object.GetNamespace()))
	delete(object.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	for _, entries := range []map[string]string{object.GetLabels(), object.GetAnnotations()} {
		for key, value := range entries {
			entries[shared(key)] = shared(value)
		}
	}
}

func trimInjected(pod *corev1.Pod) {
	*pod = corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name:              pod.Name,
			Namespace:         pod.Namespace,
			UID:               pod.UID,
			ResourceVersion:   pod.ResourceVersion,
			DeletionTimestamp: pod.DeletionTimestamp,
			Annotations: map[string]string{
				v1alpha1.AnnotationBinding: pod.Annotations[v1alpha1.AnnotationBinding],
				engine.AnnotationInjected:  shared(engine.InjectedInto(pod).String()),
			},
		},
		Status: corev1.PodStatus{Phase: pod.Status.Phase},
	}
}

func trimNamespace(namespace *corev1.Namespace) {
	*namespace = corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: namespace.Name, UID: namespace.UID, ResourceVersion: namespace.ResourceVersion, Labels: namespace.Labels,
	}}
}

func trimStorePod(pod *corev1.Pod) {
	spec := corev1.PodSpec{NodeName: pod.Spec.NodeName, AutomountServiceAccountToken: pod.Spec.AutomountServiceAccountToken}
	if memberrender.Directory(&pod.Spec) != "" {
		spec.NodeSelector = pod.Spec.NodeSelector
		spec.Volumes = slices.Clone(slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name != memberrender.DiskVolume }))
	}
	pod.Spec = spec
	pod.Status.Conditions = slices.Clone(slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type != corev1.PodReady && c.Type != corev1.ContainersReady && c.Type != corev1.PodScheduled
	}))
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i := range statuses {
			s := &statuses[i]
			s.ImageID, s.AllocatedResources, s.Resources, s.VolumeMounts, s.User = "", nil, nil, nil, nil
		}
	}
}

func trimBackend(backend *v1alpha1.KVCacheBackend)     { shareWords(&backend.Status.CommonStatus) }
func trimPool(pool *v1alpha1.KVCachePool)              { shareWords(&pool.Status.CommonStatus) }
func trimBinding(binding *v1alpha1.KVCachePoolBinding) { shareWords(&binding.Status.CommonStatus) }

// shareWords lets objects share the text of their conditions, which is mostly the same.
func shareWords(status *v1alpha1.CommonStatus) {
	status.PhaseMessage, status.Conditions = shared(status.PhaseMessage), slices.Clone(status.Conditions)
	for i := range status.Conditions {
		c := &status.Conditions[i]
		c.Type, c.Status, c.Reason, c.Message = shared(c.Type), shared(c.Status), shared(c.Reason), shared(c.Message)
	}
}

func shared[S ~string](text S) S { return unique.Make(text).Value() }
