// Package leader runs a backend's masters, through three handlers that each have a queue:
//
//   - workloadHandler keeps the Deployment, the Service, the Lease and their RBAC.
//   - failoverHandler shortens a failover, and removes Pods that can no longer lead.
//   - statusHandler reports who serves. It alone has work on an external backend.
package leader

import (
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/fx"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/children"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/perbackend"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/queue"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/status"
	"github.com/kvcache-operator/kvcache-operator/controllers/network"
	"github.com/kvcache-operator/kvcache-operator/controllers/store"
	"github.com/kvcache-operator/kvcache-operator/informers"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// Module runs the leader's handlers, and the one for the NetworkPolicies that they wait for.
var Module = fx.Module("leader", network.Module, fx.Invoke(register))

type dependencies struct {
	fx.In

	Config   base.Config
	Kube     kubernetes.Interface
	Caches   *informers.Caches
	Store    *store.Watcher
	Children *children.Children
	Status   *status.Writer
	Events   record.EventRecorder
	Clock    clock.Clock
	Log      *slog.Logger
}

// shared is what the three handlers have in common.
type shared struct {
	dependencies

	metrics metrics
	// backendOfLease is keyed by the name of each backend's Lease, which has no labels if a master made it.
	backendOfLease perbackend.Map[string]
	// workloadFaults says why the workload could not be written.
	workloadFaults perbackend.Faults
	// deposals has, for each backend, the former leaders that failoverHandler has deleted and statusHandler has yet to note.
	deposals perbackend.Map[[]loss]
}

func register(deps dependencies, queues *queue.Factory, networkFaults *network.Faults, registry prometheus.Registerer) {
	s := &shared{dependencies: deps, metrics: newMetrics(registry)}
	s.watch(newFailoverHandler(s, queues), newWorkloadHandler(s, queues), newStatusHandler(s, queues, networkFaults))
}
