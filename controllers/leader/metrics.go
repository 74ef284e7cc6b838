package leader

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

type metrics struct{ changes, losses, releases *prometheus.CounterVec }

func newMetrics(registry prometheus.Registerer) metrics {
	factory := promauto.With(registry)
	return metrics{
		changes: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "kvcache_operator_leader_changes_total",
			Help: "Changes and restarts of the serving leader. Each loses the keys held only in DRAM.",
		}, []string{"backend"}),
		losses: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "kvcache_operator_cache_losses_total",
			Help: "Ends of a leader's tenure, by cause. Each loses all keys held only in DRAM.",
		}, []string{"backend", "cause"}),
		releases: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "kvcache_operator_lease_releases_total",
			Help: "Dead holders that the operator cleared from a leader's Lease.",
		}, []string{"backend", "cause"}),
	}
}

// start exports a zero, without which increase() would miss a backend's first change.
func (m metrics) start(backend *v1alpha1.KVCacheBackend) {
	if backend.Managed() != nil {
		m.changes.WithLabelValues(backend.Name)
	}
}

func (m metrics) forget(backend string) {
	m.changes.DeleteLabelValues(backend)
	m.losses.DeletePartialMatch(prometheus.Labels{"backend": backend})
	m.releases.DeletePartialMatch(prometheus.Labels{"backend": backend})
}
