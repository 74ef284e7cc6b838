package webhook

import (
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

type metrics struct {
	requests *prometheus.CounterVec
	duration *prometheus.HistogramVec
}

func newMetrics(registry prometheus.Registerer) (*metrics, error) {
	m := &metrics{
		requests: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "kvcache_operator_admission_requests_total",
			Help: "Admission requests by webhook and result: allowed, refused or error.",
		}, []string{"webhook", "result"}),
		duration: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "kvcache_operator_admission_duration_seconds",
			Help:    "Time from an admission request's headers to its answer.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 4, 8),
		}, []string{"webhook"}),
	}
	return m, errors.Join(registry.Register(m.requests), registry.Register(m.duration))
}

// declare exports a webhook's series at zero, so that a rate sees its first request.
func (m *metrics) declare(webhook string) {
	m.duration.WithLabelValues(webhook)
	for _, result := range []string{resultAllowed, resultRefused, resultError} {
		m.requests.WithLabelValues(webhook, result)
	}
}

func (m *metrics) observe(webhook, result string, took time.Duration) {
	m.requests.WithLabelValues(webhook, result).Inc()
	m.duration.WithLabelValues(webhook).Observe(took.Seconds())
}
