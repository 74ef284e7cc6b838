package certs

import "github.com/prometheus/client_golang/prometheus"

var expiryDesc = prometheus.NewDesc("kvcache_operator_webhook_certificate_expiry_timestamp_seconds",
	"When this replica's serving certificate expires. Absent until it has one.", nil, nil)

// Describe implements prometheus.Collector.
func (m *Manager) Describe(descs chan<- *prometheus.Desc) { descs <- expiryDesc }

// Collect implements prometheus.Collector.
func (m *Manager) Collect(samples chan<- prometheus.Metric) {
	if expiry, ok := m.Expiry(); ok {
		samples <- prometheus.MustNewConstMetric(expiryDesc, prometheus.GaugeValue, float64(expiry.Unix()))
	}
}
