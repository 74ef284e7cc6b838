package harness

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

type resourceClient[T metav1.Object] interface {
	Create(context.Context, T, metav1.CreateOptions) (T, error)
	Get(context.Context, string, metav1.GetOptions) (T, error)
	Update(context.Context, T, metav1.UpdateOptions) (T, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
}

// Object is a handle on a backend, a pool or a Binding.
type Object[T metav1.Object] struct {
	Name   string
	env    *Env
	client resourceClient[T]
	status func(T) v1alpha1.CommonStatus
}

// passing reports the errors of an API server or webhook that is briefly away, or of a lost race.
func passing(err error) bool {
	return apierrors.IsInternalError(err) || apierrors.IsConflict(err) || apierrors.IsTimeout(err) || apierrors.IsServiceUnavailable(err)
}

// persist repeats write while it fails for a passing reason.
func persist(write func() error) (err error) {
	_ = poll(Patience, func() error {
		if err = write(); passing(err) {
			return err
		}
		return nil
	})
	return err
}

func (o *Object[T]) create(t testing.TB, object T) {
	t.Helper()
	o.Name = object.GetName()
	check(t, "creating "+o.Name, persist(func() error {
		_, err := o.client.Create(context.Background(), object, metav1.CreateOptions{})
		return err
	}))
	t.Cleanup(func() {
		if t.Failed() {
			o.describe(t)
		}
		if !keep(t) {
			o.Delete(t)
		}
	})
}

func (o *Object[T]) get() (T, error) {
	return o.client.Get(context.Background(), o.Name, metav1.GetOptions{})
}

// Get reads the live object.
func (o *Object[T]) Get(t testing.TB) T {
	t.Helper()
	object, err := o.get()
	check(t, "reading "+o.Name, err)
	return object
}

// Edit changes the live object in one update.
func (o *Object[T]) Edit(t testing.TB, change func(T)) {
	t.Helper()
	check(t, "editing "+o.Name, o.TryEdit(change))
}

// TryEdit is Edit for a change that may be refused.
func (o *Object[T]) TryEdit(change func(T)) error {
	return persist(func() error {
		object, err := o.get()
		if err != nil {
			return err
		}
		change(object)
		_, err = o.client.Update(context.Background(), object, metav1.UpdateOptions{})
		return err
	})
}

// Delete asks for the object's deletion and does not wait for it.
func (o *Object[T]) Delete(t testing.TB) {
	t.Helper()
	if err := o.client.Delete(context.Background(), o.Name, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		check(t, "deleting "+o.Name, err)
	}
}

// Wait returns the object once condition accepts it.
func (o *Object[T]) Wait(t testing.TB, what string, condition func(T) error) (object T) {
	t.Helper()
	Eventually(t, o.Name+": "+what, func() (err error) {
		if object, err = o.get(); err != nil {
			return err
		}
		return condition(object)
	})
	return object
}

// WaitCondition waits for a condition that describes the current generation. An empty reason matches any.
func (o *Object[T]) WaitCondition(t testing.TB, kind string, status metav1.ConditionStatus, reason string) (found metav1.Condition) {
	t.Helper()
	o.Wait(t, strings.TrimSuffix(fmt.Sprintf("%s=%s/%s", kind, status, reason), "/"), func(object T) error {
		condition := meta.FindStatusCondition(o.status(object).Conditions, kind)
		if condition == nil {
			return fmt.Errorf("there is no %s condition", kind)
		}
		found = *condition
		if found.Status != status || reason != "" && found.Reason != reason || found.ObservedGeneration != object.GetGeneration() {
			return fmt.Errorf("it is %s/%s at generation %d of %d: %s", found.Status, found.Reason, found.ObservedGeneration, object.GetGeneration(), found.Message)
		}
		return nil
	})
	return found
}

// WaitReady waits for Ready=True at the current generation.
func (o *Object[T]) WaitReady(t testing.TB) {
	t.Helper()
	o.WaitCondition(t, v1alpha1.ConditionReady, metav1.ConditionTrue, "")
}

// WaitGone waits until the object no longer exists.
func (o *Object[T]) WaitGone(t testing.TB) {
	t.Helper()
	Eventually(t, o.Name+" to be gone", func() error {
		object, err := o.get()
		if apierrors.IsNotFound(err) {
			return nil
		} else if err != nil {
			return err
		}
		return fmt.Errorf("it has the finalizers %v: %s", object.GetFinalizers(), o.status(object).PhaseMessage)
	})
}

func (o *Object[T]) describe(t testing.TB) {
	if object, err := o.get(); err == nil {
		status := o.status(object)
		text := fmt.Sprintf("%s is %s at generation %d of %d: %s", o.Name, status.Phase, status.ObservedGeneration, object.GetGeneration(), status.PhaseMessage)
		for _, c := range status.Conditions {
			text += fmt.Sprintf("\n%s %s=%s/%s (generation %d): %s", c.LastTransitionTime.Format(time.TimeOnly), c.Type, c.Status, c.Reason, c.ObservedGeneration, c.Message)
		}
		t.Log(text)
	}
}
