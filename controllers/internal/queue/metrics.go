package queue

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/client-go/util/workqueue"
)

// metrics is a workqueue.MetricsProvider whose series are labelled by handler.
type metrics struct {
	depth, unfinished, longest *prometheus.GaugeVec
	adds, retries, errors      *prometheus.CounterVec
	wait, work                 *prometheus.HistogramVec
}

func newMetrics(registry prometheus.Registerer) *metrics {
	const prefix = "kvcache_operator_queue_"
	factory, labels := promauto.With(registry), []string{"handler"}
	gauge := func(name, help string) *prometheus.GaugeVec {
		return factory.NewGaugeVec(prometheus.GaugeOpts{Name: prefix + name, Help: help}, labels)
	}
	counter := func(name, help string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, labels)
	}
	histogram := func(name, help string) *prometheus.HistogramVec {
		buckets := prometheus.ExponentialBuckets(0.001, 4, 9)
		return factory.NewHistogramVec(prometheus.HistogramOpts{Name: prefix + name, Help: help, Buckets: buckets}, labels)
	}
	return &metrics{
		depth:      gauge("depth", "Keys waiting for a pass."),
		unfinished: gauge("unfinished_work_seconds", "Time spent so far on the passes under way."),
		longest:    gauge("longest_pass_seconds", "Time spent so far on the oldest pass under way."),
		adds:       counter("adds_total", "Keys added."),
		retries:    counter("retries_total", "Keys added with a delay, after an error or for a deadline."),
		errors:     counter("errors_total", "Passes that failed or panicked."),
		wait:       histogram("wait_seconds", "Time from a key's addition to its pass."),
		work:       histogram("work_seconds", "Time that a pass took."),
	}
}

func (m *metrics) NewDepthMetric(name string) workqueue.GaugeMetric {
	return m.depth.WithLabelValues(name)
}

func (m *metrics) NewAddsMetric(name string) workqueue.CounterMetric {
	return m.adds.WithLabelValues(name)
}

func (m *metrics) NewLatencyMetric(name string) workqueue.HistogramMetric {
	return m.wait.WithLabelValues(name)
}

func (m *metrics) NewWorkDurationMetric(name string) workqueue.HistogramMetric {
	return m.work.WithLabelValues(name)
}

func (m *metrics) NewUnfinishedWorkSecondsMetric(name string) workqueue.SettableGaugeMetric {
	return m.unfinished.WithLabelValues(name)
}

func (m *metrics) NewLongestRunningProcessorSecondsMetric(name string) workqueue.SettableGaugeMetric {
	return m.longest.WithLabelValues(name)
}

func (m *metrics) NewRetriesMetric(name string) workqueue.CounterMetric {
	return m.retries.WithLabelValues(name)
}
