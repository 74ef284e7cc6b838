package mooncake

import (
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
)

type requestMetrics struct {
	total    *prometheus.CounterVec
	duration *prometheus.HistogramVec
}

func newRequestMetrics(registry prometheus.Registerer) *requestMetrics {
	factory := promauto.With(registry)
	return &requestMetrics{
		total: factory.NewCounterVec(prometheus.CounterOpts{
			Name: "kvcache_operator_admin_requests_total",
			Help: "Requests to the stores' admin ports and members, by result: ok, unreachable, malformed or refused.",
		}, []string{"method", "route", "result"}),
		duration: factory.NewHistogramVec(prometheus.HistogramOpts{
			Name:    "kvcache_operator_admin_request_duration_seconds",
			Help:    "Duration of requests to the stores' admin ports and members.",
			Buckets: prometheus.ExponentialBuckets(0.001, 4, 8),
		}, []string{"method", "route"}),
	}
}

func (m *requestMetrics) observe(req request, err error, took time.Duration) {
	m.total.WithLabelValues(req.method, req.path, result(err)).Inc()
	m.duration.WithLabelValues(req.method, req.path).Observe(took.Seconds())
}

func result(err error) string {
	switch {
	case err == nil:
		return "ok"
	case errors.Is(err, ErrUnreachable):
		return "unreachable"
	case errors.Is(err, ErrMalformed), errors.Is(err, ErrTooLarge), errors.Is(err, ErrRedirected):
		return "malformed"
	default:
		return "refused"
	}
}
