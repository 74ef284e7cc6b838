// Package finalizer changes finalizers by a patch of metadata alone, which never needs the webhook
// and does not collide with status writes.
package finalizer

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/status"
	"github.com/kvcache-operator/kvcache-operator/informers"
)

// Add puts a finalizer on an object that lacks it, unless its deletion has begun.
func Add[T informers.Object](ctx context.Context, client status.Patcher[T], cache *informers.Cache[T], object T, name string) error {
	if object.GetDeletionTimestamp() != nil || slices.Contains(object.GetFinalizers(), name) {
		return nil
	}
	return replace(ctx, client, cache, object, append(slices.Clone(object.GetFinalizers()), name))
}

// Remove takes a finalizer off an object that has it.
func Remove[T informers.Object](ctx context.Context, client status.Patcher[T], cache *informers.Cache[T], object T, name string) error {
	at := slices.Index(object.GetFinalizers(), name)
	if at < 0 {
		return nil
	}
	return replace(ctx, client, cache, object, slices.Delete(slices.Clone(object.GetFinalizers()), at, at+1))
}

type operation[V types.UID | []string] struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value V      `json:"value"`
}

// replace fails if the object or its finalizers are no longer the ones that the caller saw.
func replace[T informers.Object](ctx context.Context, client status.Patcher[T], cache *informers.Cache[T], object T, finalizers []string) error {
	patch, err := json.Marshal([]any{
		operation[types.UID]{"test", "/metadata/uid", object.GetUID()},
		operation[[]string]{"test", "/metadata/finalizers", object.GetFinalizers()},
		operation[[]string]{"add", "/metadata/finalizers", finalizers},
	})
	if err != nil {
		return fmt.Errorf("encoding the finalizers of %s: %w", object.GetName(), err)
	}
	written, err := client.Patch(ctx, object.GetName(), types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: "kvcache-operator"})
	switch {
	case apierrors.IsNotFound(err), err == nil && len(finalizers) == 0 && written.GetDeletionTimestamp() != nil:
		cache.Removed(object)
	case err != nil:
		return fmt.Errorf("changing the finalizers of %s: %w", object.GetName(), err)
	default:
		cache.Wrote(written)
	}
	return nil
}
