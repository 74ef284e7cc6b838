package base

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// PodInputs are the inputs that the leader's and the members' templates have in common.
type PodInputs struct {
	Image            string                        `json:"image"`
	ImagePullPolicy  corev1.PullPolicy             `json:"imagePullPolicy,omitempty"`
	ImagePullSecrets []corev1.LocalObjectReference `json:"imagePullSecrets,omitempty"`
	IPv6             bool                          `json:"ipv6,omitempty"`
	// PlatformAssignsUser is the operator's flag.
	PlatformAssignsUser bool `json:"platformAssignsUser,omitempty"`
	// RestartedAt is the stamp of the last kubectl kvcache restart.
	RestartedAt string `json:"restartedAt,omitempty"`
}

// PodInputs returns a backend's. It takes the restart stamp out of settings, which must be the caller's
// own, and leaves them with one spelling for what is empty.
func (c Config) PodInputs(backend *v1alpha1.KVCacheBackend, settings *v1alpha1.PodSettings) PodInputs {
	in := PodInputs{
		Image: c.Image(backend), ImagePullPolicy: backend.Spec.ImagePullPolicy, ImagePullSecrets: backend.Spec.ImagePullSecrets,
		IPv6: backend.Spec.IPFamily == v1alpha1.IPv6, PlatformAssignsUser: c.PlatformAssignsUser,
	}
	if extra := settings.PodMetadata; extra != nil {
		in.RestartedAt = extra.Annotations[v1alpha1.AnnotationRestartedAt]
		delete(extra.Annotations, v1alpha1.AnnotationRestartedAt)
	}
	settings.PodMetadata, settings.Resources = NilIfEmpty(settings.PodMetadata), NilIfEmpty(settings.Resources)
	return in
}

// Following fills in a missing restart stamp from earlier inputs. A new stamp asks for a restart, and its loss does not.
func (in PodInputs) Following(had PodInputs) PodInputs {
	in.RestartedAt = cmp.Or(in.RestartedAt, had.RestartedAt)
	return in
}

// NilIfEmpty returns nil for a struct that sets nothing.
func NilIfEmpty[T any](value *T) *T {
	if value != nil && equality.Semantic.DeepEqual(value, new(T)) {
		return nil
	}
	return value
}

// RecoverPod reads the common inputs and settings off a template of any release, and returns its named
// container. It leaves out the API server's defaults, and what releases differ in.
func RecoverPod(live *corev1.PodTemplateSpec, name string) (PodInputs, v1alpha1.PodSettings, corev1.Container) {
	template := live.DeepCopy()
	pod := &template.Spec
	var container corev1.Container
	if i := slices.IndexFunc(pod.Containers, func(c corev1.Container) bool { return c.Name == name }); i >= 0 {
		container = pod.Containers[i]
	}
	for _, variable := range container.Env {
		if from := variable.ValueFrom; from != nil && from.FieldRef != nil {
			from.FieldRef.APIVersion = ""
		} else if from != nil && from.FileKeyRef != nil {
			from.FileKeyRef.Optional = NilIfEmpty(from.FileKeyRef.Optional)
		}
	}
	in := PodInputs{
		Image: container.Image, ImagePullPolicy: cmp.Or(container.ImagePullPolicy, defaultPullPolicy(container.Image)), ImagePullSecrets: pod.ImagePullSecrets,
		PlatformAssignsUser: pod.SecurityContext == nil || pod.SecurityContext.RunAsUser == nil,
		RestartedAt:         template.Annotations[v1alpha1.AnnotationRestartedAt],
	}
	maps.DeleteFunc(template.Annotations, func(key, value string) bool {
		return key == v1alpha1.AnnotationRestartedAt || key == AnnotationRolloutRestart ||
			strings.HasPrefix(key, v1alpha1.GroupName+"/") || key == AnnotationSafeToEvict && value == "false" || key == "karpenter.sh/do-not-disrupt" && value == "true"
	})
	return in, v1alpha1.PodSettings{
		ExtraArgs: container.Args, ExtraEnv: container.Env, Resources: &container.Resources,
		NodeSelector: pod.NodeSelector, Tolerations: pod.Tolerations, PriorityClassName: pod.PriorityClassName,
		PodMetadata: &v1alpha1.PodMetadata{Labels: template.Labels, Annotations: template.Annotations},
	}, container
}

func defaultPullPolicy(image string) corev1.PullPolicy {
	name, _, pinned := strings.Cut(path.Base(image), "@")
	if _, tag, tagged := strings.Cut(name, ":"); tag == "latest" || !tagged && !pinned {
		return corev1.PullAlways
	}
	return corev1.PullIfNotPresent
}

// PullPolicy spells out a default of Always. The API server would not take its own back when the image changes again,
// so undoing a mistyped image that has no tag would restart the Pods after all.
func (in PodInputs) PullPolicy() corev1.PullPolicy {
	if in.ImagePullPolicy == "" && defaultPullPolicy(in.Image) == corev1.PullAlways {
		return corev1.PullAlways
	}
	return in.ImagePullPolicy
}
