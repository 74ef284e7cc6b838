package leaderstatus

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

type metrics struct{ changes, losses, handovers *prometheus.CounterVec }

func newMetrics(registry prometheus.Registerer) metrics {
	factory := promauto.With(registry)
	return metrics{
		changes: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "kvcache_operator_leader_changes_total",
			Help: "Changes and restarts of the serving leader. Without a hand-over, each loses the keys held only in DRAM.",
		}, []string{"backend"}),
		losses: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "kvcache_operator_cache_losses_total",
			Help: "Ends of a leader's tenure that lost all keys held only in DRAM, by cause.",
		}, []string{"backend", "cause"}),
		handovers: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "kvcache_operator_handovers_total",
			Help: "Changes to a leader that runs with KeepCache. The result is Kept, or the reason why it started empty.",
		}, []string{"backend", "result"}),
	}
}

// start exports a zero, without which increase() would miss a backend's first change.
func (m metrics) start(backend *v1alpha1.KVCacheBackend) {
	if backend.Managed() != nil {
		m.changes.WithLabelValues(backend.Name)
	}
	if backend.Leader().KeepsCache() {
		m.handovers.WithLabelValues(backend.Name, resultKept)
	}
}

func (m metrics) forget(backend string) {
	m.changes.DeleteLabelValues(backend)
	m.losses.DeletePartialMatch(prometheus.Labels{"backend": backend})
	m.handovers.DeletePartialMatch(prometheus.Labels{"backend": backend})
}
