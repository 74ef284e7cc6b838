// Package disks reports the members whose disk tier has no room. Mooncake then deletes older values for each new one, and tells nobody.
package disks

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"go.uber.org/fx"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/objects"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/queue"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/status"
	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

// Module runs the handler.
var Module = fx.Module("disks", fx.Invoke(register))

const (
	reasonDiskFull = "DiskFull"
	// leastFree lies a little above the 256 MiB that Mooncake keeps free.
	leastFree      = 320 << 20
	period         = 30 * time.Second
	requestsAtOnce = 16
	requestTimeout = 2 * time.Second
)

type dependencies struct {
	fx.In

	Caches *informers.Caches
	Admin  *mooncake.Client
	Status *status.Writer
}

type handler struct {
	dependencies
	queue *queue.Queue[string]
}

func register(deps dependencies, queues *queue.Factory) {
	h := &handler{dependencies: deps}
	h.queue = queue.New(queues, "disks", h.reconcile)
	h.Caches.Backends.Watch(func(event informers.Event[*v1alpha1.KVCacheBackend]) {
		if event.ChangesSpec() {
			h.queue.Add(event.Object.Name)
		}
	})
	h.Caches.Pods.Watch(func(event informers.Event[*corev1.Pod]) {
		if memberrender.Directory(&event.Object.Spec) != "" && objects.PodReady(event.Object) {
			h.queue.AddAfter(informers.BackendOf(event.Object), time.Second)
		}
	})
}

func (h *handler) reconcile(ctx context.Context, name string) error {
	backend, found := h.Caches.ManagedBackend(name)
	if !found {
		return nil
	}
	var report v1alpha1.BackendStatus
	if full := h.fullDisks(ctx, backend); len(full) > 0 {
		report.Conditions = []metav1.Condition{status.False(v1alpha1.ConditionDiskSpace, reasonDiskFull, fmt.Sprintf(
			"%s, and the store deletes values to keep 256Mi free; free space or inodes there, or lower localDisks' capacity (%d such disks)", slices.Min(full), len(full)))}
	}
	if err := h.Status.Backend(ctx, status.Disks, backend, report); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// fullDisks leaves out the members that do not answer, or whose template has no such route.
func (h *handler) fullDisks(ctx context.Context, backend *v1alpha1.KVCacheBackend) (full []string) {
	var asking errgroup.Group
	var mu sync.Mutex
	asking.SetLimit(requestsAtOnce)
	for _, group := range h.Caches.Running(backend).Groups {
		for _, pod := range group.Pods {
			record, directory := group.RecordOf(pod), memberrender.Directory(&pod.Spec)
			if directory == "" || record == nil || record.Revision < memberrender.RelayRevision || !objects.PodReady(pod) {
				continue
			}
			h.queue.AddAfter(backend.Name, period)
			asking.Go(func() error {
				ctx, cancel := context.WithTimeout(ctx, requestTimeout)
				defer cancel()
				if free, err := h.Admin.DiskFree(ctx, base.HostPort(pod.Status.PodIP, int(record.Inputs.Group.Port))); err == nil && free < leastFree {
					mu.Lock()
					defer mu.Unlock()
					full = append(full, fmt.Sprintf("the file system of %q on node %s is full", directory, pod.Spec.NodeName))
				}
				return nil
			})
		}
	}
	_ = asking.Wait() // None fails.
	return full
}
