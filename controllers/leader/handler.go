// Package leader runs a backend's masters: their Deployment, Service, Lease and rights, and the part
// of the status that says who serves. For an external backend it only reports.
package leader

import (
	"context"
	"errors"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/fx"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"

	"github.com/kvcache-operator/kvcache-operator/controllers/children"
	"github.com/kvcache-operator/kvcache-operator/controllers/leader/election"
	"github.com/kvcache-operator/kvcache-operator/controllers/queue"
	"github.com/kvcache-operator/kvcache-operator/controllers/status"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers"
	"github.com/kvcache-operator/kvcache-operator/informers/store"
	"github.com/kvcache-operator/kvcache-operator/render"
)

// Module runs the handler.
var Module = fx.Module("leader", fx.Invoke(register))

type dependencies struct {
	fx.In

	Config   render.Config
	Kube     kubernetes.Interface
	Caches   *informers.Caches
	Store    *store.Watcher
	Children *children.Children
	Status   *status.Writer
	Events   record.EventRecorder
	Clock    clock.Clock
	Log      *slog.Logger
}

type handler struct {
	dependencies

	queue   *queue.Queue[string]
	witness *election.Witness
	memory  *memory
	metrics metrics
}

func register(deps dependencies, queues *queue.Factory, registry prometheus.Registerer) {
	h := &handler{dependencies: deps, memory: newMemory(), metrics: newMetrics(registry)}
	h.queue = queue.New(queues, "leader", h.reconcile)
	h.witness = election.NewWitness(clock.RealClock{}, h.queueLease)
	h.watch()
}

func (h *handler) reconcile(ctx context.Context, name string) error {
	backend, found := h.Caches.Backends.Get(name)
	if !found || backend.TearingDown() {
		return nil
	}
	if backend.Managed() == nil {
		return h.reportExternal(ctx, backend)
	}
	// Clients wait on the election, so it comes first, and no step's failure holds up the next.
	electionErr := errors.Join(
		h.restoreLease(ctx, h.cached(backend)),
		h.releaseDeadHolder(ctx, h.cached(backend)),
		h.deleteDeposed(ctx, h.cached(backend)),
		h.deleteLockedOut(ctx, h.cached(backend)),
	)
	childErr := errors.Join(h.Children.Adopt(ctx, backend, render.ComponentLeader), h.Children.Adopt(ctx, backend, render.ComponentNetwork))
	if childErr == nil {
		childErr = errors.Join(h.ensureNetworkPolicies(ctx, backend), h.ensureWorkload(ctx, h.cached(backend)), h.resumeRecreate(ctx, h.cached(backend)))
	}
	return errors.Join(electionErr, childErr, h.report(ctx, h.cached(backend), childErr))
}

// writeStatus returns false, and no error, if the backend has gone.
func (h *handler) writeStatus(ctx context.Context, backend *v1alpha1.KVCacheBackend, next v1alpha1.BackendStatus) (bool, error) {
	next.Endpoints = h.Config.Endpoints(backend)
	err := h.Status.Backend(ctx, status.Leader, backend, next)
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}
