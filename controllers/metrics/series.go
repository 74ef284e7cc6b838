package metrics

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
	"k8s.io/apimachinery/pkg/api/resource"
)

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("kvcache_operator_"+name, help, labels, nil)
}

// series emits the gauges of one object, whose own labels come first.
type series struct {
	out    chan<- prometheus.Metric
	labels []string
	// own is shared by the gauges that have no further label. A scrape holds every series in
	// memory at once, and labels are most of each.
	own []*dto.LabelPair
}

func (s *series) set(desc *prometheus.Desc, value float64, labels ...string) {
	if len(labels) > 0 {
		s.out <- sample{desc, prometheus.MakeLabelPairs(desc, slices.Concat(s.labels, labels)), value}
		return
	}
	if s.own == nil {
		s.own = prometheus.MakeLabelPairs(desc, s.labels)
	}
	s.out <- sample{desc, s.own, value}
}

func (s *series) flag(desc *prometheus.Desc, on bool, labels ...string) {
	value := 0.0
	if on {
		value = 1
	}
	s.set(desc, value, labels...)
}

// bytes leaves out a size that is not known, which is not the same as zero.
func (s *series) bytes(desc *prometheus.Desc, size *resource.Quantity) {
	if size != nil {
		s.set(desc, size.AsApproximateFloat64())
	}
}

type sample struct {
	desc   *prometheus.Desc
	labels []*dto.LabelPair
	value  float64
}

func (s sample) Desc() *prometheus.Desc { return s.desc }

func (s sample) Write(out *dto.Metric) error {
	out.Label, out.Gauge = s.labels, &dto.Gauge{Value: new(s.value)}
	return nil
}
