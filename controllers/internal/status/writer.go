// Package status applies each handler's own share of an object's status, and only when it changed.
package status

import (
	"context"
	"encoding/json"
	"fmt"

	"go.uber.org/fx"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"

	"github.com/kvcache-operator/kvcache-operator/crds/client/clientset"
	typed "github.com/kvcache-operator/kvcache-operator/crds/client/clientset/typed/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers"
)

// Module provides the Writer.
var Module = fx.Module("status", fx.Provide(NewWriter))

// Writer writes status. Each method takes the object from which the status was worked out, and the
// whole of the caller's share: what that leaves out is removed. If the object has gone, the error
// is NotFound, and nothing is recorded.
type Writer struct {
	client typed.KVCacheV1alpha1Interface
	caches *informers.Caches
	clock  clock.PassiveClock
}

// NewWriter returns a Writer that keeps the caches up with its writes.
func NewWriter(client clientset.Interface, caches *informers.Caches, clock clock.Clock) *Writer {
	return &Writer{client: client.KVCacheV1alpha1(), caches: caches, clock: clock}
}

// Backend applies one handler's share of a backend's status.
func (w *Writer) Backend(ctx context.Context, share Share, backend *v1alpha1.KVCacheBackend, status v1alpha1.BackendStatus) error {
	desired, current := share.Of(&status), share.Of(&backend.Status)
	complete(&desired.CommonStatus, &current.CommonStatus, backend.Generation, w.clock.Now())
	if equality.Semantic.DeepEqual(desired, current) {
		return nil
	}
	// An administrator may edit the ledger's lists, and that must not be overwritten unread.
	var version string
	if !equality.Semantic.DeepEqual(desired.Ledger, current.Ledger) {
		version = backend.ResourceVersion
	}
	return apply(ctx, w.client.KVCacheBackends(), w.caches.Backends, share, v1alpha1.KindBackend, backend, version, desired)
}

// Pool applies a pool's whole status, which belongs to the ledger.
func (w *Writer) Pool(ctx context.Context, pool *v1alpha1.KVCachePool, desired v1alpha1.PoolStatus) error {
	current := pool.Status
	desired.ObservedGeneration = pool.Generation
	complete(&desired.CommonStatus, &current.CommonStatus, pool.Generation, w.clock.Now())
	if equality.Semantic.DeepEqual(desired, current) {
		return nil
	}
	return apply(ctx, w.client.KVCachePools(), w.caches.Pools, Ledger, v1alpha1.KindPool, pool, "", desired)
}

// Binding applies a Binding's whole status, which belongs to the ledger.
func (w *Writer) Binding(ctx context.Context, binding *v1alpha1.KVCachePoolBinding, desired v1alpha1.BindingStatus) error {
	current := binding.Status
	desired.ObservedGeneration = binding.Generation
	complete(&desired.CommonStatus, &current.CommonStatus, binding.Generation, w.clock.Now())
	if equality.Semantic.DeepEqual(desired, current) {
		return nil
	}
	return apply(ctx, w.client.KVCachePoolBindings(binding.Namespace), w.caches.Bindings, Ledger, v1alpha1.KindBinding, binding, "", desired)
}

// Patcher is the part of a typed client that changes an object.
type Patcher[T informers.Object] interface {
	Patch(ctx context.Context, name string, kind types.PatchType, data []byte, options metav1.PatchOptions, subresources ...string) (T, error)
}

type document[S any] struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Status          S                 `json:"status"`
}

func apply[T informers.Object, S any](
	ctx context.Context, client Patcher[T], cache *informers.Cache[T], share Share, kind string, object T, version string, status S,
) error {
	body, err := json.Marshal(document[S]{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.SchemeGroupVersion.String(), Kind: kind},
		// The UID keeps this status from a later object of the same name.
		Metadata: metav1.ObjectMeta{Name: object.GetName(), Namespace: object.GetNamespace(), UID: object.GetUID(), ResourceVersion: version},
		Status:   status,
	})
	if err != nil {
		return fmt.Errorf("encoding the status of %s %s: %w", kind, object.GetName(), err)
	}
	options := metav1.PatchOptions{FieldManager: share.Manager(), Force: new(true)}
	written, err := client.Patch(ctx, object.GetName(), types.ApplyPatchType, body, options, "status")
	if err != nil {
		return fmt.Errorf("writing the status of %s %s: %w", kind, object.GetName(), err)
	}
	cache.Wrote(written)
	return nil
}
