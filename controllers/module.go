// Package controllers composes the handlers. Each has a package below this one, and none imports another.
package controllers

import (
	"go.uber.org/fx"

	"github.com/kvcache-operator/kvcache-operator/controllers/disks"
	"github.com/kvcache-operator/kvcache-operator/controllers/failover"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/children"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/duties"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/queue"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/status"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/workloads"
	"github.com/kvcache-operator/kvcache-operator/controllers/leader"
	"github.com/kvcache-operator/kvcache-operator/controllers/leaderstatus"
	"github.com/kvcache-operator/kvcache-operator/controllers/ledger"
	"github.com/kvcache-operator/kvcache-operator/controllers/lifecycle"
	"github.com/kvcache-operator/kvcache-operator/controllers/membership"
	"github.com/kvcache-operator/kvcache-operator/controllers/metrics"
	"github.com/kvcache-operator/kvcache-operator/controllers/moves"
	"github.com/kvcache-operator/kvcache-operator/controllers/network"
	"github.com/kvcache-operator/kvcache-operator/controllers/store"
	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
)

// Module runs every handler. It needs a Config, and provides Duties and Queues.
var Module = fx.Module("controllers",
	fx.Provide(func(config Config) (queue.Config, ledger.Config, *Duties) {
		return config.Queue, config.Ledger, &Duties{}
	}),
	queue.Module, children.Module, status.Module, workloads.Module, mooncake.Module, store.Module,
	network.Module, leader.Module, failover.Module, leaderstatus.Module,
	membership.Module, moves.Module, disks.Module, ledger.Module, lifecycle.Module, metrics.Module,
)

// Config has the handlers' settings.
type Config struct {
	Queue  queue.Config
	Ledger ledger.Config
}

// DefaultConfig returns the settings that hold without a flag.
func DefaultConfig() Config {
	return Config{Queue: queue.Config{Workers: 8}, Ledger: ledger.Config{UnexplainedFor: ledger.DefaultUnexplainedFor}}
}

type (
	// Duties runs the handlers, on the replica that holds the operator's Lease.
	Duties = duties.Duties
	// Queues knows whether a pass is stuck.
	Queues = queue.Factory
)

// StatusShares are the parts of a backend's status, in the order in which a new backend gets them.
var StatusShares = []status.Share{status.Ledger, status.Leader, status.Membership, status.Lifecycle}
