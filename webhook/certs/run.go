package certs

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
)

const syncTimeout = 30 * time.Second

// Run syncs at once, whenever one of the three objects changes, and on a timer, until ctx ends.
func (m *Manager) Run(ctx context.Context) {
	changed := make(chan struct{}, 1)
	var watchers sync.WaitGroup
	defer watchers.Wait()
	for _, watcher := range m.watchers(changed) {
		watchers.Go(func() { watcher.RunWithContext(ctx) })
	}

	retry := backoff.NewExponentialBackOff(backoff.WithInitialInterval(100*time.Millisecond),
		backoff.WithMaxInterval(10*time.Second), backoff.WithMaxElapsedTime(0))
	for ctx.Err() == nil {
		wait := settleTime
		if m.attempt(ctx) {
			retry.Reset()
		} else {
			wait = retry.NextBackOff()
		}
		timer := m.clock.NewTimer(wait)
		select {
		case <-ctx.Done():
		case <-changed:
		case <-timer.C():
		}
		timer.Stop()
	}
}

func (m *Manager) attempt(ctx context.Context) (succeeded bool) {
	defer utilruntime.HandleCrash()
	bounded, cancel := context.WithTimeout(ctx, syncTimeout)
	defer cancel()
	err := m.sync(bounded)
	if err == nil {
		return true
	}
	m.failure.Store(&err)
	level := slog.LevelWarn
	if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || ctx.Err() != nil {
		level = slog.LevelDebug // another replica was first, or this one is stopping
	}
	m.log.Log(ctx, level, "Could not sync the webhook's certificates", "error", err)
	return false
}

func (m *Manager) watchers(changed chan<- struct{}) []cache.Controller {
	notify := func() {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	secrets := m.client.CoreV1().Secrets(m.config.Namespace)
	mutating := m.client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	validating := m.client.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	return []cache.Controller{
		watchNamed(secrets, &corev1.Secret{}, m.config.Secret, notify),
		watchNamed(mutating, &admissionregistrationv1.MutatingWebhookConfiguration{}, m.config.Configuration, notify),
		watchNamed(validating, &admissionregistrationv1.ValidatingWebhookConfiguration{}, m.config.Configuration, notify),
	}
}

type listWatcher[L runtime.Object] interface {
	List(context.Context, metav1.ListOptions) (L, error)
	Watch(context.Context, metav1.ListOptions) (watch.Interface, error)
}

// watchNamed selects by name, which lets RBAC limit list and watch to that one object.
func watchNamed[L runtime.Object](client listWatcher[L], kind runtime.Object, name string, notify func()) cache.Controller {
	selector := fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()
	_, controller := cache.NewInformerWithOptions(cache.InformerOptions{
		ObjectType: kind,
		ListerWatcher: &cache.ListWatch{
			ListWithContextFunc: func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
				options.FieldSelector = selector
				return client.List(ctx, options)
			},
			WatchFuncWithContext: func(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
				options.FieldSelector = selector
				return client.Watch(ctx, options)
			},
		},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(any) { notify() },
			UpdateFunc: func(_, _ any) { notify() },
			DeleteFunc: func(any) { notify() },
		},
	})
	return controller
}
