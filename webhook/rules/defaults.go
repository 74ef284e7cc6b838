package rules

import (
	"cmp"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// DefaultBackend fills in a backend's defaults. The image is written on create and kept when an
// update leaves it out, so that an operator with a new default restarts nothing.
func DefaultBackend(cfg base.Config, backend, old *v1alpha1.KVCacheBackend) {
	backend.Spec.SetDefaults()
	if backend.Managed() == nil {
		return
	}
	if old != nil {
		backend.Spec.Image = cmp.Or(backend.Spec.Image, old.Spec.Image)
	} else if cfg.DefaultStoreImage == v1alpha1.DefaultStoreImage {
		// CRI-O refuses a short name. Stored backends keep theirs, since another spelling would restart them.
		cfg.DefaultStoreImage = "docker.io/" + cfg.DefaultStoreImage
	}
	backend.Spec.Image = cfg.Image(backend)
}
