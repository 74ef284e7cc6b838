package rules

import (
	"cmp"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// DefaultBackend fills in a backend's defaults. The image is written on create and kept when an
// update leaves it out, so that an operator with a new default restarts nothing.
func (rules Rules) DefaultBackend(backend, old *v1alpha1.KVCacheBackend) {
	cfg := rules.Config
	backend.Spec.SetDefaults()
	if backend.Managed() == nil {
		return
	}
	if old != nil {
		backend.Spec.Image = cmp.Or(backend.Spec.Image, old.Spec.Image)
		keepRestartStamps(backend, old)
	} else if cfg.DefaultStoreImage == v1alpha1.DefaultStoreImage {
		// CRI-O refuses a short name. Stored backends keep theirs, since another spelling would restart them.
		cfg.DefaultStoreImage = "docker.io/" + cfg.DefaultStoreImage
	}
	backend.Spec.Image = cfg.Image(backend)
	rules.defaultHandover(backend, old)
}

// keepRestartStamps carries kubectl kvcache restart's stamps into a manifest that does not know of them.
func keepRestartStamps(backend, old *v1alpha1.KVCacheBackend) {
	if old.Leader() != nil {
		keepRestartStamp(&backend.Leader().PodSettings, old.Leader().PodMetadata)
	}
	for _, before := range old.Groups() {
		if group := groupNamed(backend, before.GroupName()); group != nil {
			keepRestartStamp(&group.PodSettings, before.PodMetadata)
		}
	}
}

// keepRestartStamp leaves an empty stamp, which withdraws a restart that is still held.
func keepRestartStamp(settings *v1alpha1.PodSettings, before *v1alpha1.PodMetadata) {
	stamp := ptr.Deref(before, v1alpha1.PodMetadata{}).Annotations[v1alpha1.AnnotationRestartedAt]
	if stamp != "" {
		settings.PodMetadata = cmp.Or(settings.PodMetadata, &v1alpha1.PodMetadata{})
		settings.PodMetadata.Annotations = labels.Merge(labels.Set{v1alpha1.AnnotationRestartedAt: stamp}, settings.PodMetadata.Annotations)
	}
}
