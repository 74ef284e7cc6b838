// Package metrics exports the state of backends, pools and Bindings. Each scrape reads the caches,
// so a series goes when its object does.
package metrics

import (
	"context"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/fx"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/duties"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers"
)

// Module registers the collector.
var Module = fx.Module("metrics", fx.Invoke(func(caches *informers.Caches, duties *duties.Duties, registry prometheus.Registerer) error {
	c := &collector{backends: caches.Backends.List, pools: caches.Pools.List, bindings: caches.Bindings.List}
	duties.Add(c.serve)
	return registry.Register(c)
}))

type collector struct {
	backends func() []*v1alpha1.KVCacheBackend
	pools    func() []*v1alpha1.KVCachePool
	bindings func() []*v1alpha1.KVCachePoolBinding
	active   atomic.Bool
}

// serve exports the objects while this replica holds the Lease, so that a sum over replicas counts each once.
func (c *collector) serve(ctx context.Context) {
	c.active.Store(true)
	<-ctx.Done()
	c.active.Store(false)
}

// Describe names nothing, as the series depend on the objects.
func (c *collector) Describe(chan<- *prometheus.Desc) {}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	if !c.active.Load() {
		return
	}
	for _, backend := range c.backends() {
		collectBackend(out, backend)
	}
	for _, pool := range c.pools() {
		collectPool(out, pool)
	}
	for _, binding := range c.bindings() {
		collectBinding(out, binding)
	}
}
