package children

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/csaupgrade"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// Ensure makes the live object match a rendered one, and returns the live one. While they match it
// sends no request. A resourceVersion on desired is a precondition: the object must exist at that
// version, or the result is a conflict. A name that another's object has taken gives a ForeignError.
func (k *Kind[T]) Ensure(ctx context.Context, desired T) (T, error) {
	var none T
	version := desired.GetResourceVersion()
	desired = k.stamp(desired)
	cached, found := k.cache.Get(desired.GetName())
	if found && sameOwner(cached, desired) && k.matches(desired, cached) {
		return cached, nil
	}
	if !found && version == "" {
		created, err := k.Create(ctx, desired)
		if err == nil {
			k.settled.remember(created)
		}
		if !apierrors.IsAlreadyExists(err) {
			return created, err
		}
	}
	applied, err := k.repair(ctx, desired, version)
	if err != nil {
		return none, err
	}
	k.cache.Wrote(applied)
	k.settled.remember(applied)
	return applied, nil
}

// Differs reports, from the cache alone, whether Ensure would send a request.
func (k *Kind[T]) Differs(desired T) bool {
	cached, found := k.cache.Get(desired.GetName())
	return !found || !sameOwner(cached, desired) || !k.matches(k.stamp(desired), cached)
}

// Covers reports whether the cached object is desired's owner's, and has every field of desired.
func (k *Kind[T]) Covers(desired T) bool {
	cached, found := k.cache.Get(desired.GetName())
	return found && sameOwner(cached, desired) && covers(cached, desired)
}

// DryRun returns what an apply would make of the live object.
func (k *Kind[T]) DryRun(ctx context.Context, desired T) (T, error) {
	return k.apply(ctx, k.stamp(desired), metav1.DryRunAll)
}

// Preview is DryRun for a change that may remove fields. It first takes over those that Create has set.
func (k *Kind[T]) Preview(ctx context.Context, desired T) (T, error) {
	live, err := k.client.Get(ctx, desired.GetName(), metav1.GetOptions{})
	if err == nil {
		live, err = k.takeOverCreatedFields(ctx, live, fieldManager(desired))
	}
	if err != nil {
		return live, err
	}
	k.cache.Wrote(live)
	return k.DryRun(ctx, desired)
}

// stamp returns a copy that carries its kind and the hash of what was rendered.
func (k *Kind[T]) stamp(desired T) T {
	stamped, _ := desired.DeepCopyObject().(T)
	stamped.SetResourceVersion("")
	stamped.GetObjectKind().SetGroupVersionKind(k.gvk)
	annotations := map[string]string{}
	maps.Copy(annotations, stamped.GetAnnotations())
	annotations[v1alpha1.AnnotationRenderedHash] = base.Hash(stamped)
	stamped.SetAnnotations(annotations)
	return stamped
}

func (k *Kind[T]) matches(desired, live T) bool {
	if renderedHash(live) != renderedHash(desired) {
		return false
	}
	if k.settled.has(live) {
		return true
	}
	if !covers(live, desired) {
		return false
	}
	k.settled.remember(live)
	return true
}

func (k *Kind[T]) repair(ctx context.Context, desired T, version string) (T, error) {
	name := desired.GetName()
	live, err := k.client.Get(ctx, name, metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err), err == nil && version != "" && version != live.GetResourceVersion():
		resource := k.gvk.GroupVersion().WithResource(k.gvk.Kind).GroupResource()
		return live, apierrors.NewConflict(resource, name, errors.New("it changed after it was read"))
	case err != nil:
		return live, fmt.Errorf("reading %s %s: %w", k.gvk.Kind, name, err)
	case !sameOwner(live, desired):
		return live, &ForeignError{Kind: k.gvk.Kind, Namespace: live.GetNamespace(), Name: name}
	}
	desired.SetUID(live.GetUID())
	// With the hash unchanged, the difference is a hand edit or a mutating webhook's work. A dry run
	// tells them apart, since the webhook would do its work again.
	if renderedHash(live) == renderedHash(desired) {
		trial, err := k.apply(ctx, desired, metav1.DryRunAll)
		if err == nil && fingerprint(trial) == fingerprint(live) {
			return live, nil
		}
	}
	if live, err = k.takeOverCreatedFields(ctx, live, fieldManager(desired)); err != nil {
		return live, err
	}
	if version != "" {
		desired.SetResourceVersion(live.GetResourceVersion())
	}
	return k.apply(ctx, desired)
}

// takeOverCreatedFields hands what Create set to the applying manager. Otherwise a field that is no
// longer rendered would stay for ever.
func (k *Kind[T]) takeOverCreatedFields(ctx context.Context, live T, manager string) (T, error) {
	patch, err := csaupgrade.UpgradeManagedFieldsPatch(live, sets.New(manager), manager)
	if err == nil && patch != nil {
		live, err = k.client.Patch(ctx, live.GetName(), types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: manager})
	}
	if err != nil {
		return live, fmt.Errorf("taking over the fields of a %s: %w", k.gvk.Kind, err)
	}
	return live, nil
}

func (k *Kind[T]) apply(ctx context.Context, desired T, dryRun ...string) (T, error) {
	body, err := json.Marshal(desired)
	if err != nil {
		return desired, fmt.Errorf("encoding %s %s: %w", k.gvk.Kind, desired.GetName(), err)
	}
	options := metav1.PatchOptions{FieldManager: fieldManager(desired), Force: new(true), DryRun: dryRun}
	applied, err := k.client.Patch(ctx, desired.GetName(), types.ApplyPatchType, body, options)
	if err != nil {
		return applied, fmt.Errorf("applying %s %s: %w", k.gvk.Kind, desired.GetName(), err)
	}
	return applied, nil
}

func renderedHash(object metav1.Object) string {
	return object.GetAnnotations()[v1alpha1.AnnotationRenderedHash]
}

func sameOwner[T informers.Object](live, desired T) bool {
	has, wants := metav1.GetControllerOfNoCopy(live), metav1.GetControllerOfNoCopy(desired)
	return has != nil && wants != nil && has.UID == wants.UID
}
