package webhook

import (
	"context"
	"fmt"

	admissionv1 "k8s.io/api/admission/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// guardForegroundDeletion refuses to delete a backend in the foreground while a pool uses it. The
// garbage collector would remove the store at once, whatever finalizer the backend has.
func (a *admitter) guardForegroundDeletion(ctx context.Context, request *admissionv1.AdmissionRequest) error {
	options, err := decode[metav1.DeleteOptions](request.Options.Raw)
	if err != nil || ptr.Deref(options.PropagationPolicy, "") != metav1.DeletePropagationForeground {
		return err
	}
	// The request has no name when a whole collection is deleted.
	backend, err := decode[metav1.PartialObjectMetadata](request.OldObject.Raw)
	if err != nil {
		return err
	}
	pools, err := a.client.KVCacheV1alpha1().KVCachePools().List(ctx, metav1.ListOptions{})
	if err != nil {
		return fmt.Errorf("list the pools: %w", err)
	}
	for i := range pools.Items {
		if pool := &pools.Items[i]; pool.BackendName() == backend.Name {
			return apierrors.NewForbidden(schema.GroupResource{Group: v1alpha1.GroupName, Resource: v1alpha1.ResourceBackends}, backend.Name, fmt.Errorf(
				"KVCachePool %s uses it, and a deletion in the foreground would stop the store at once; delete its pools first, "+
					"or delete it in the background, which waits for them (in Argo CD, PrunePropagationPolicy=background)", pool.Name))
		}
	}
	return nil
}
