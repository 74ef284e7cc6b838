package informers

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/engine"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

// The functions in this file shrink an object before a cache keeps it.

func trimMetadata(object metav1.Object) {
	object.SetManagedFields(nil)
	// An informer may shrink an object twice. By then its maps are shared, and even a delete that finds nothing is a write.
	if object.GetAnnotations()[corev1.LastAppliedConfigAnnotation] != "" {
		delete(object.GetAnnotations(), corev1.LastAppliedConfigAnnotation)
	}
}

func trimInjected(pod *corev1.Pod) {
	var hostIPs []corev1.HostIP
	if pod.Spec.HostNetwork {
		hostIPs = pod.Status.HostIPs
	}
	*pod = corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name:              pod.Name,
			Namespace:         pod.Namespace,
			UID:               pod.UID,
			ResourceVersion:   pod.ResourceVersion,
			DeletionTimestamp: pod.DeletionTimestamp,
			Annotations: map[string]string{
				v1alpha1.AnnotationBinding: pod.Annotations[v1alpha1.AnnotationBinding],
				engine.AnnotationInjected:  engine.InjectedInto(pod).String(),
			},
		},
		Spec:   corev1.PodSpec{HostNetwork: pod.Spec.HostNetwork},
		Status: corev1.PodStatus{Phase: pod.Status.Phase, HostIPs: hostIPs},
	}
}

func trimNamespace(namespace *corev1.Namespace) {
	*namespace = corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: namespace.Name, UID: namespace.UID, ResourceVersion: namespace.ResourceVersion, Labels: namespace.Labels,
	}}
}

func trimStorePod(pod *corev1.Pod) {
	spec := corev1.PodSpec{NodeName: pod.Spec.NodeName, HostNetwork: pod.Spec.HostNetwork, AutomountServiceAccountToken: pod.Spec.AutomountServiceAccountToken}
	if memberrender.Directory(&pod.Spec) != "" {
		spec.NodeSelector = pod.Spec.NodeSelector
		spec.Volumes = slices.DeleteFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name != memberrender.DiskVolume })
	}
	pod.Spec = spec
	pod.Status.Conditions = slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type != corev1.PodReady && c.Type != corev1.ContainersReady && c.Type != corev1.PodScheduled
	})
	for _, statuses := range [][]corev1.ContainerStatus{pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses} {
		for i := range statuses {
			s := &statuses[i]
			s.ImageID, s.AllocatedResources, s.Resources, s.VolumeMounts, s.User = "", nil, nil, nil, nil
		}
	}
}
