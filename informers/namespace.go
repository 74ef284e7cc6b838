package informers

import (
	"context"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

// StoreNamespaceGone reports whether err is explained by the deletion of the store namespace. The
// operator's Role goes with it, so requests there are forbidden, and all that they concern is gone or going.
func (c *Caches) StoreNamespaceGone(ctx context.Context, err error) bool {
	if !apierrors.IsForbidden(err) && !apierrors.IsNotFound(err) {
		return false
	}
	namespace, err := c.kube.CoreV1().Namespaces().Get(ctx, c.storeNamespace, metav1.GetOptions{})
	return apierrors.IsNotFound(err) || err == nil && namespace.DeletionTimestamp != nil
}

// syncedOrGone takes a cache of a deleted namespace for complete, so that admission and deletions go on.
func (c *Caches) syncedOrGone(namespace string, informer cache.SharedIndexInformer) func() bool {
	if namespace == "" {
		return informer.HasSynced
	}
	var gone atomic.Bool
	must(informer.SetWatchErrorHandlerWithContext(func(ctx context.Context, reflector *cache.Reflector, err error) {
		if c.StoreNamespaceGone(ctx, err) {
			gone.Store(true)
		}
		cache.DefaultWatchErrorHandler(ctx, reflector, err)
	}))
	return func() bool { return informer.HasSynced() || gone.Load() }
}
