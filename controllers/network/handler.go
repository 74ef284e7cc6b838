// Package network keeps the NetworkPolicies of a backend's leader and members.
package network

import (
	"context"
	"errors"

	"go.uber.org/fx"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/children"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/queue"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/status"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/network"
)

// Module runs the handler.
var Module = fx.Module("network", fx.Invoke(register))

type dependencies struct {
	fx.In

	Config   base.Config
	Caches   *informers.Caches
	Children *children.Children
	Status   *status.Writer
}

type handler struct {
	dependencies

	queue *queue.Queue[string]
}

func register(deps dependencies, queues *queue.Factory) {
	h := &handler{dependencies: deps}
	h.queue = queue.New(queues, "network", h.reconcile)
	h.watch()
}

func (h *handler) watch() {
	h.Caches.Backends.Watch(func(event informers.Event[*v1alpha1.KVCacheBackend]) {
		if event.ChangesSpec() || event.Old.TearingDown() != event.Object.TearingDown() {
			h.queue.Add(event.Object.Name)
		}
	})
	h.Caches.NetworkPolicies.WatchBackend(h.queue.Add)
	// A record goes once nothing runs it, and its ports need be closed no longer.
	h.Caches.Records.WatchBackend(h.queue.Add)
	h.Caches.DaemonSets.Watch(func(event informers.Event[*appsv1.DaemonSet]) {
		if event.Deleted {
			h.queue.Add(informers.BackendOf(event.Object))
		}
	})
	h.watchClients()
}

func (h *handler) reconcile(ctx context.Context, name string) error {
	backend, found := h.Caches.ManagedBackend(name)
	if !found {
		return nil
	}
	err := h.Children.Adopt(ctx, backend, base.ComponentNetwork)
	if err == nil {
		err = h.ensurePolicies(ctx, backend)
	}
	return h.Status.Outcome(ctx, backend, base.ComponentNetwork, err)
}

func (h *handler) ensurePolicies(ctx context.Context, backend *v1alpha1.KVCacheBackend) error {
	var bound network.Clients
	if backend.KeepsUnboundOut() {
		bound = h.clientsOf(backend)
	}
	rendered := sets.New[string]()
	var errs []error
	for _, policy := range network.Policies(h.Config, backend, h.Caches.Running(backend), bound) {
		_, err := h.Children.NetworkPolicies.Ensure(ctx, policy)
		errs = append(errs, err)
		rendered.Insert(policy.Name)
	}
	unwanted := func(policy metav1.Object) bool { return !rendered.Has(policy.GetName()) }
	if err := errors.Join(errs...); err != nil || !h.Children.NetworkPolicies.Unwanted(backend, unwanted) {
		return err
	}
	if err := h.Children.ConfirmSpec(ctx, backend); err != nil {
		return err
	}
	return h.Children.NetworkPolicies.Prune(ctx, backend, unwanted)
}
