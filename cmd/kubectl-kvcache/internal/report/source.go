package report

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/cache"

	"github.com/kvcache-operator/kvcache-operator/crds/client/clientset"
	"github.com/kvcache-operator/kvcache-operator/crds/client/informers"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// redrawPause lets the burst of status writes that follows one change make one screen.
const redrawPause = 250 * time.Millisecond

// Objects is all that a report is built from.
type Objects struct {
	Backends []*v1alpha1.KVCacheBackend
	Pools    []*v1alpha1.KVCachePool
	Bindings []*v1alpha1.KVCachePoolBinding
	// OnlyBindings is true if the reader may not see the other kinds.
	OnlyBindings bool
}

// Source reads the three kinds from a cluster.
type Source struct {
	Client clientset.Interface
	// Namespace limits the Bindings. Empty means every namespace.
	Namespace string
	// OnlyBindings keeps Watch from the other kinds.
	OnlyBindings bool
}

// Read lists the objects once.
func (s Source) Read(ctx context.Context) (Objects, error) {
	api := s.Client.KVCacheV1alpha1()
	bindings, err := api.KVCachePoolBindings(s.Namespace).List(ctx, metav1.ListOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return Objects{}, errors.New("this cluster has no KVCachePoolBinding kind; install kvcache-operator first")
	case apierrors.IsForbidden(err) && s.Namespace == "":
		return Objects{}, fmt.Errorf("%w; name a namespace that you may read with --namespace", err)
	case err != nil:
		return Objects{}, err
	}
	backends, backendsErr := api.KVCacheBackends().List(ctx, metav1.ListOptions{})
	pools, poolsErr := api.KVCachePools().List(ctx, metav1.ListOptions{})
	switch err := cmp.Or(backendsErr, poolsErr); {
	case apierrors.IsForbidden(err):
		return Objects{Bindings: pointers(bindings.Items), OnlyBindings: true}, nil
	case err != nil:
		return Objects{}, err
	}
	return Objects{Backends: pointers(backends.Items), Pools: pointers(pools.Items), Bindings: pointers(bindings.Items)}, nil
}

// Watch calls show with the objects after each change, until the context ends or show fails.
func (s Source) Watch(ctx context.Context, show func(Objects) error) error {
	factory := informers.NewSharedInformerFactoryWithOptions(s.Client, 0, informers.WithNamespace(s.Namespace))
	defer factory.Shutdown()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	changed := make(chan struct{}, 1)
	notify := func(any) {
		select {
		case changed <- struct{}{}:
		default:
		}
	}
	api := factory.KVCache().V1alpha1()
	backends, pools, bindings := api.KVCacheBackends(), api.KVCachePools(), api.KVCachePoolBindings()
	watched := []cache.SharedIndexInformer{bindings.Informer()}
	if !s.OnlyBindings {
		watched = append(watched, backends.Informer(), pools.Informer())
	}
	for _, informer := range watched {
		handler := cache.ResourceEventHandlerFuncs{AddFunc: notify, DeleteFunc: notify, UpdateFunc: func(_, object any) { notify(object) }}
		if _, err := informer.AddEventHandler(handler); err != nil {
			return err
		}
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())

	for ctx.Err() == nil {
		// Listers read memory, and cannot fail.
		objects := Objects{OnlyBindings: s.OnlyBindings}
		objects.Backends, _ = backends.Lister().List(labels.Everything())
		objects.Pools, _ = pools.Lister().List(labels.Everything())
		objects.Bindings, _ = bindings.Lister().List(labels.Everything())
		if err := show(objects); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
		case <-changed:
			time.Sleep(redrawPause)
		}
	}
	return nil
}

func pointers[T any](items []T) []*T {
	all := make([]*T, len(items))
	for i := range items {
		all[i] = &items[i]
	}
	return all
}
