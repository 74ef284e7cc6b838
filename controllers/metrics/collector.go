// Package metrics exports the state of backends, pools and Bindings. Each scrape reads the caches,
// so a series goes when its object does.
package metrics

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/fx"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers"
)

// Module registers the collector.
var Module = fx.Module("metrics", fx.Invoke(func(caches *informers.Caches, duties *informers.Duties, registry prometheus.Registerer) error {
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

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("kvcache_operator_"+name, help, labels, nil)
}

// series emits the gauges of one object, whose own labels come first.
type series struct {
	out    chan<- prometheus.Metric
	labels []string
}

func (s series) set(desc *prometheus.Desc, value float64, labels ...string) {
	s.out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, slices.Concat(s.labels, labels)...)
}

func (s series) flag(desc *prometheus.Desc, on bool, labels ...string) {
	value := 0.0
	if on {
		value = 1
	}
	s.set(desc, value, labels...)
}

// bytes leaves out a size that is not known, which is not the same as zero.
func (s series) bytes(desc *prometheus.Desc, size *resource.Quantity) {
	if size != nil {
		s.set(desc, size.AsApproximateFloat64())
	}
}
