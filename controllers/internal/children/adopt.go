package children

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// ConfirmSpec reads a backend from the API server, and gives a conflict unless the cached one has its
// present spec. A replica that has just taken over may have caches that lag behind its predecessor's.
func (c *Children) ConfirmSpec(ctx context.Context, cached *v1alpha1.KVCacheBackend) error {
	if c.backends == nil {
		return nil
	}
	live, err := c.backends.Get(ctx, cached.Name, metav1.GetOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("confirming the backend's spec: %w", err)
	}
	// The start of a deletion raises the generation too.
	if err != nil || live.UID != cached.UID || live.Generation != cached.Generation {
		resource := v1alpha1.SchemeGroupVersion.WithResource(v1alpha1.ResourceBackends).GroupResource()
		return apierrors.NewConflict(resource, cached.Name, errors.New("it changed after it was read"))
	}
	return nil
}

// Adoptable reports whether an object was made for a backend of this name, and has no living owner.
func Adoptable(object metav1.Object, backend *v1alpha1.KVCacheBackend) bool {
	if object.GetDeletionTimestamp() != nil || object.GetAnnotations()[v1alpha1.AnnotationBackend] != backend.Name ||
		object.GetLabels()[v1alpha1.LabelBackend] != base.BackendLabel(backend.Name) {
		return false
	}
	owners := object.GetOwnerReferences()
	return len(owners) == 0 || len(owners) == 1 && isEarlierBackend(owners[0], backend)
}

// isEarlierBackend reports whether an owner had this backend's name. No two backends have one name, so it is gone.
func isEarlierBackend(owner metav1.OwnerReference, backend *v1alpha1.KVCacheBackend) bool {
	return owner.Kind == v1alpha1.KindBackend && owner.Name == backend.Name && owner.UID != backend.UID
}

// Adopt makes a backend the owner of its components' adoptable children, as after a restore. It changes
// nothing else in them. Leases are adopted by the election's own write.
func (c *Children) Adopt(ctx context.Context, backend *v1alpha1.KVCacheBackend, component base.Component) error {
	if backend.DeletionTimestamp != nil || backend.Managed() == nil {
		return nil
	}
	var errs []error
	for _, kind := range append([]untypedKind{c.Records}, c.applied()...) {
		errs = append(errs, kind.adopt(ctx, adoption{c, backend, component}))
	}
	return errors.Join(errs...)
}

type adoption struct {
	children  *Children
	backend   *v1alpha1.KVCacheBackend
	component base.Component
}

func (k *Kind[T]) adopt(ctx context.Context, a adoption) error {
	for _, child := range k.cache.OfBackend(a.backend.Name) {
		if child.GetLabels()[v1alpha1.LabelComponent] != string(a.component) || !Adoptable(child, a.backend) {
			continue
		}
		// The garbage collector may have just orphaned the child from this very backend.
		if err := a.children.ConfirmSpec(ctx, a.backend); err != nil {
			return err
		}
		patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{
			ResourceVersion: child.GetResourceVersion(),
			OwnerReferences: base.Config{}.Meta(a.backend, child.GetName(), a.component).OwnerReferences,
		}})
		if err != nil {
			return err
		}
		adopted, err := k.client.Patch(ctx, child.GetName(), types.MergePatchType, patch, metav1.PatchOptions{FieldManager: fieldManager(child)})
		if err != nil {
			return fmt.Errorf("adopting %s %s: %w", k.gvk.Kind, child.GetName(), err)
		}
		k.cache.Wrote(adopted)
	}
	return nil
}
