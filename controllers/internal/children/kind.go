package children

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers"
)

type client[T informers.Object] interface {
	Get(ctx context.Context, name string, options metav1.GetOptions) (T, error)
	Create(ctx context.Context, object T, options metav1.CreateOptions) (T, error)
	Patch(ctx context.Context, name string, kind types.PatchType, data []byte, options metav1.PatchOptions, subresources ...string) (T, error)
	Delete(ctx context.Context, name string, options metav1.DeleteOptions) error
}

// Kind manages the children of one kind.
type Kind[T informers.Object] struct {
	gvk     schema.GroupVersionKind
	client  client[T]
	cache   *informers.Cache[T]
	settled settled
}

func newKind[T informers.Object](gvk schema.GroupVersionKind, client client[T], cache *informers.Cache[T]) *Kind[T] {
	kind := &Kind[T]{gvk: gvk, client: client, cache: cache}
	cache.Watch(func(event informers.Event[T]) {
		if event.Deleted {
			kind.settled.forget(event.Object.GetUID())
		}
	})
	return kind
}

// Live reads an object from the API server and tells the cache what it found.
func (k *Kind[T]) Live(ctx context.Context, name string) (live T, found bool, err error) {
	var none T
	cached, wasCached := k.cache.Get(name)
	live, err = k.client.Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		if wasCached {
			k.cache.Removed(cached)
		}
		return none, false, nil
	case err != nil:
		return none, false, fmt.Errorf("reading %s %s: %w", k.gvk.Kind, name, err)
	case informers.BackendOf(live) != "":
		k.cache.Wrote(live)
	}
	return live, true, nil
}

// Create makes an object that the operator never applies. It fails if the name is taken.
func (k *Kind[T]) Create(ctx context.Context, object T) (T, error) {
	created, err := k.client.Create(ctx, object, metav1.CreateOptions{FieldManager: fieldManager(object)})
	if err != nil {
		var none T
		return none, fmt.Errorf("creating %s %s: %w", k.gvk.Kind, object.GetName(), err)
	}
	k.cache.Wrote(created)
	return created, nil
}

// Owned reports, from the cache alone, whether a backend controls the object of that name.
func (k *Kind[T]) Owned(backend *v1alpha1.KVCacheBackend, name string) bool {
	cached, found := k.cache.Get(name)
	return found && metav1.IsControlledBy(cached, backend)
}

// Remove deletes a backend's child, if it exists and the backend owns it.
func (k *Kind[T]) Remove(ctx context.Context, backend *v1alpha1.KVCacheBackend, name string) error {
	if cached, ok := k.cache.Get(name); !ok || !metav1.IsControlledBy(cached, backend) || cached.GetDeletionTimestamp() != nil {
		return nil
	}
	live, found, err := k.Live(ctx, name)
	if !found || !metav1.IsControlledBy(live, backend) {
		return err
	}
	return k.Delete(ctx, live)
}

// Unwanted reports, from the cache alone, whether Prune would remove anything.
func (k *Kind[T]) Unwanted(backend *v1alpha1.KVCacheBackend, unwanted func(metav1.Object) bool) bool {
	return slices.ContainsFunc(k.cache.OfBackend(backend.Name), func(child T) bool {
		return unwanted(child) && metav1.IsControlledBy(child, backend) && child.GetDeletionTimestamp() == nil
	})
}

// Prune removes those of a backend's children that unwanted picks.
func (k *Kind[T]) Prune(ctx context.Context, backend *v1alpha1.KVCacheBackend, unwanted func(metav1.Object) bool) error {
	for _, child := range k.cache.OfBackend(backend.Name) {
		if unwanted(child) {
			if err := k.Remove(ctx, backend, child.GetName()); err != nil {
				return err
			}
		}
	}
	return nil
}

// Delete deletes exactly this object, never a later one of its name. The caller has confirmed by a
// live read that it should go. When Delete returns, the cache shows it as terminating or gone.
func (k *Kind[T]) Delete(ctx context.Context, object T) error {
	err := k.client.Delete(ctx, object.GetName(), metav1.DeleteOptions{
		Preconditions:     metav1.NewUIDPreconditions(string(object.GetUID())),
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	})
	if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return fmt.Errorf("deleting %s %s: %w", k.gvk.Kind, object.GetName(), err)
	}
	_, _, err = k.Live(ctx, object.GetName())
	return err
}

// fieldManager names the manager after the child's component, which one handler has to itself.
func fieldManager(object metav1.Object) string {
	return "kvcache-operator/" + object.GetLabels()[v1alpha1.LabelComponent]
}

// Annotate sets one annotation of exactly this object.
func (k *Kind[T]) Annotate(ctx context.Context, object T, key, value string) error {
	patch, err := json.Marshal(metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{UID: object.GetUID(), Annotations: map[string]string{key: value}}})
	if err != nil {
		return err
	}
	annotated, err := k.client.Patch(ctx, object.GetName(), types.MergePatchType, patch, metav1.PatchOptions{})
	if err != nil {
		return fmt.Errorf("annotating %s %s: %w", k.gvk.Kind, object.GetName(), err)
	}
	k.cache.Wrote(annotated)
	return nil
}
