package children

import (
	"context"
	"errors"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// untypedKind is a Kind for a caller that has objects of several kinds.
type untypedKind interface {
	Remove(ctx context.Context, backend *v1alpha1.KVCacheBackend, name string) error
	Prune(ctx context.Context, backend *v1alpha1.KVCacheBackend, unwanted func(metav1.Object) bool) error
	Owned(backend *v1alpha1.KVCacheBackend, name string) bool
	adopt(ctx context.Context, a adoption) error
	manages(object base.Object) bool
	ensure(ctx context.Context, object base.Object) error
}

// applied lists the kinds that are kept by server-side apply. Each comes after those that its Pods need.
func (c *Children) applied() []untypedKind {
	return []untypedKind{c.ConfigMaps, c.ServiceAccounts, c.Roles, c.RoleBindings, c.NetworkPolicies, c.Services, c.Deployments, c.DaemonSets}
}

// all adds the kinds that are only ever created.
func (c *Children) all() []untypedKind {
	return append([]untypedKind{c.Leases, c.Records}, c.applied()...)
}

// Ensure ensures objects of any applied kind in order, and stops at the first error.
func (c *Children) Ensure(ctx context.Context, objects ...base.Object) error {
	for _, object := range objects {
		kind, err := kindOf(c.applied(), object)
		if err == nil {
			err = kind.ensure(ctx, object)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// OwnsAny reports, from the caches alone, whether a backend owns the live counterpart of any rendered object.
func (c *Children) OwnsAny(backend *v1alpha1.KVCacheBackend, objects ...base.Object) bool {
	return slices.ContainsFunc(objects, func(object base.Object) bool {
		kind, err := kindOf(c.all(), object)
		return err == nil && kind.Owned(backend, object.GetName())
	})
}

// Remove deletes the live counterparts of rendered objects that a backend owns, the last one first.
func (c *Children) Remove(ctx context.Context, backend *v1alpha1.KVCacheBackend, objects ...base.Object) error {
	var errs []error
	for _, object := range slices.Backward(objects) {
		kind, err := kindOf(c.all(), object)
		if err == nil {
			err = kind.Remove(ctx, backend, object.GetName())
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

// Prune removes those of a backend's children that unwanted picks, of every kind but Pods.
func (c *Children) Prune(ctx context.Context, backend *v1alpha1.KVCacheBackend, unwanted func(metav1.Object) bool) error {
	var errs []error
	for _, kind := range slices.Backward(c.all()) {
		errs = append(errs, kind.Prune(ctx, backend, unwanted))
	}
	return errors.Join(errs...)
}

func kindOf(kinds []untypedKind, object base.Object) (untypedKind, error) {
	for _, kind := range kinds {
		if kind.manages(object) {
			return kind, nil
		}
	}
	return nil, fmt.Errorf("a %T is not applied", object)
}

func (k *Kind[T]) manages(object base.Object) bool {
	_, ok := object.(T)
	return ok
}

func (k *Kind[T]) ensure(ctx context.Context, object base.Object) error {
	typed, _ := object.(T) // kindOf has checked.
	_, err := k.Ensure(ctx, typed)
	return err
}
