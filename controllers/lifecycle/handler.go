// Package lifecycle holds a backend until nothing uses it, takes it apart, and sums up the other
// handlers' conditions as its phase and Ready.
package lifecycle

import (
	"context"
	"errors"
	"slices"
	"sync"

	"go.uber.org/fx"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/children"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/finalizer"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/queue"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/status"
	"github.com/kvcache-operator/kvcache-operator/crds/client/clientset"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers"
)

// Module runs the handler.
var Module = fx.Module("lifecycle", fx.Invoke(register))

type dependencies struct {
	fx.In

	Caches   *informers.Caches
	Children *children.Children
	Status   *status.Writer
	Client   clientset.Interface
	Kube     kubernetes.Interface
	Events   record.EventRecorder
	Clock    clock.Clock
}

type handler struct {
	dependencies
	queue *queue.Queue[string]
	// orphaning has the UID of each backend that was seen to be deleted with --cascade=orphan. The
	// garbage collector may remove that mark before a pass looks.
	orphaning sync.Map
}

func register(queues *queue.Factory, deps dependencies) {
	h := &handler{dependencies: deps}
	h.queue = queue.New(queues, "lifecycle", h.reconcile)
	h.Caches.Backends.Watch(func(event informers.Event[*v1alpha1.KVCacheBackend]) {
		if backend := event.Object; event.Deleted {
			h.orphaning.Delete(backend.UID)
		} else if slices.Contains(backend.Finalizers, metav1.FinalizerOrphanDependents) {
			h.orphaning.Store(backend.UID, true)
		}
		h.queue.Add(event.Object.Name)
	})
	h.Caches.Pools.Watch(func(event informers.Event[*v1alpha1.KVCachePool]) { h.queue.Add(event.Object.BackendName()) })
	h.Caches.Pods.WatchBackend(h.addIfDeleting)
	h.Caches.ReplicaSets.WatchBackend(h.addIfDeleting)
}

func (h *handler) addIfDeleting(name string) {
	if backend, ok := h.Caches.Backends.Get(name); ok && backend.DeletionTimestamp != nil {
		h.queue.Add(name)
	}
}

func (h *handler) reconcile(ctx context.Context, name string) (err error) {
	backend, ok := h.Caches.Backends.Get(name)
	switch {
	case !ok:
	case backend.DeletionTimestamp != nil && h.leavesStoreRunning(backend):
		err = h.disown(ctx, backend)
	case backend.DeletionTimestamp != nil:
		err = h.tearDown(ctx, backend)
	default:
		err = errors.Join(
			finalizer.Add(ctx, h.Client.KVCacheV1alpha1().KVCacheBackends(), h.Caches.Backends, backend, v1alpha1.Finalizer),
			h.summarize(ctx, backend),
		)
	}
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

func (h *handler) summarize(ctx context.Context, backend *v1alpha1.KVCacheBackend) error {
	verdict, current := phaseOf(backend)
	if !current {
		return nil
	}
	return h.report(ctx, backend, verdict, deletable(poolNames(h.Caches.Pools.OfBackend(backend.Name), backend.Name)))
}

func (h *handler) report(ctx context.Context, backend *v1alpha1.KVCacheBackend, v verdict, deletable metav1.Condition) error {
	var released *metav1.Time
	if backend.Released() {
		released = backend.Status.ReleasedAt
	}
	return h.reportAs(ctx, backend, released, v, deletable)
}

func (h *handler) reportAs(ctx context.Context, backend *v1alpha1.KVCacheBackend, released *metav1.Time, v verdict, deletable metav1.Condition) error {
	return h.Status.Backend(ctx, status.Lifecycle, backend, v1alpha1.BackendStatus{ReleasedAt: released, CommonStatus: v1alpha1.CommonStatus{
		ObservedGeneration: backend.Generation,
		Phase:              v.phase,
		PhaseMessage:       v.message,
		Conditions:         append(safeSettings(backend), v.condition(), deletable),
	}})
}
