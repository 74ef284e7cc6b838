package harness

import (
	"context"
	"errors"
	"fmt"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// Client is the part of any typed client that Objects needs.
type Client[T metav1.Object] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Get(context.Context, string, metav1.GetOptions) (T, error)
	Update(context.Context, T, metav1.UpdateOptions) (T, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
}

// Objects acts on one kind on behalf of a test, and ends the test on an error.
type Objects[T metav1.Object] struct {
	tb     testing.TB
	client Client[T]
}

// Of wraps a typed client, as in Of(t, env.Kube.AppsV1().Deployments(StoreNamespace)).
func Of[T metav1.Object](tb testing.TB, client Client[T]) Objects[T] { return Objects[T]{tb, client} }

// Backends acts on backends.
func (e *Env) Backends(tb testing.TB) Objects[*v1alpha1.KVCacheBackend] {
	return Of(tb, e.KV.KVCacheV1alpha1().KVCacheBackends())
}

// Pools acts on pools.
func (e *Env) Pools(tb testing.TB) Objects[*v1alpha1.KVCachePool] {
	return Of(tb, e.KV.KVCacheV1alpha1().KVCachePools())
}

// Bindings acts on the Bindings of a namespace.
func (e *Env) Bindings(tb testing.TB, namespace string) Objects[*v1alpha1.KVCachePoolBinding] {
	return Of(tb, e.KV.KVCacheV1alpha1().KVCachePoolBindings(namespace))
}

// Create stores an object, and starts its deletion when the test ends.
func (o Objects[T]) Create(object T) T {
	o.tb.Helper()
	created, err := o.client.Create(context.Background(), object, metav1.CreateOptions{})
	Must(o.tb, err)
	o.tb.Cleanup(func() { o.Delete(created.GetName()) })
	return created
}

// Get reads an object.
func (o Objects[T]) Get(name string) T {
	o.tb.Helper()
	object, err := o.client.Get(context.Background(), name, metav1.GetOptions{})
	Must(o.tb, err)
	return object
}

// Update edits the latest version of an object.
func (o Objects[T]) Update(name string, edit func(T)) T {
	o.tb.Helper()
	updated, err := o.TryUpdate(name, edit)
	Must(o.tb, err)
	return updated
}

// TryUpdate is Update for an edit that may be refused.
func (o Objects[T]) TryUpdate(name string, edit func(T)) (object T, err error) {
	err = retry.RetryOnConflict(wait.Backoff{Steps: 100, Duration: interval / 2}, func() error {
		if object, err = o.client.Get(context.Background(), name, metav1.GetOptions{}); err != nil {
			return err
		}
		edit(object)
		object, err = o.client.Update(context.Background(), object, metav1.UpdateOptions{})
		return err
	})
	return object, err
}

// Delete starts the deletion of an object, if it exists.
func (o Objects[T]) Delete(name string) {
	o.tb.Helper()
	if err := o.client.Delete(context.Background(), name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		Must(o.tb, err)
	}
}

// Await waits until an object exists and passes a check, and returns it.
func (o Objects[T]) Await(name, what string, check func(T) error) (object T) {
	o.tb.Helper()
	Eventually(o.tb, fmt.Sprintf("%s (%T %s)", what, object, name), func() (err error) {
		if object, err = o.client.Get(context.Background(), name, metav1.GetOptions{}); err != nil {
			return err
		}
		return check(object)
	})
	return object
}

// AwaitCondition waits until a backend, pool or Binding has a condition for its current
// generation. An empty reason matches any.
func (o Objects[T]) AwaitCondition(name, conditionType string, status metav1.ConditionStatus, reason string) T {
	o.tb.Helper()
	return o.Await(name, fmt.Sprintf("%s=%s %s", conditionType, status, reason), func(object T) error {
		var current []metav1.Condition
		for _, condition := range conditionsOf(object) {
			if condition.ObservedGeneration == object.GetGeneration() {
				current = append(current, condition)
			}
		}
		return HasCondition(current, conditionType, status, reason)
	})
}

// AwaitReady waits until a backend, pool or Binding is Ready.
func (o Objects[T]) AwaitReady(name string) T {
	o.tb.Helper()
	return o.AwaitCondition(name, v1alpha1.ConditionReady, metav1.ConditionTrue, "")
}

// AwaitGone waits until an object does not exist.
func (o Objects[T]) AwaitGone(name string) {
	o.tb.Helper()
	Eventually(o.tb, name+" to be gone", func() error {
		object, err := o.client.Get(context.Background(), name, metav1.GetOptions{})
		switch {
		case apierrors.IsNotFound(err):
			return nil
		case err != nil:
			return err
		}
		return errors.New(fmt.Sprint("it exists, with finalizers ", object.GetFinalizers(), " and conditions ", conditionsOf(object)))
	})
}

func conditionsOf(object metav1.Object) []metav1.Condition {
	switch object := object.(type) {
	case *v1alpha1.KVCacheBackend:
		return object.Status.Conditions
	case *v1alpha1.KVCachePool:
		return object.Status.Conditions
	case *v1alpha1.KVCachePoolBinding:
		return object.Status.Conditions
	}
	return nil
}
