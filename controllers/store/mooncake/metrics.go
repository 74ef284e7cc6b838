package mooncake

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"net/http"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Capacity is the room that the members offer, and how much of it is taken.
type Capacity struct {
	TotalBytes, UsedBytes         int64
	DiskTotalBytes, DiskUsedBytes int64
	Keys                          int64
	// EvictsEarly means that a tenant's keys are evicted in the background from 90% of its grant, and that a put past the grant fails.
	EvictsEarly bool
}

// Writes counts keys, from single and batched puts, since the master process started.
type Writes struct {
	// Started counts attempts. Refused are those given no room or quota.
	Started, Refused int64
	// Completed puts were stored. Revoked ones were given room, but the client could not send the bytes.
	Completed, Revoked int64
}

// Metrics is what the operator uses of a master's /metrics.
type Metrics struct {
	Capacity Capacity
	Writes   Writes
	// Pings only grows while the process lives.
	Pings int64
	// Pressure grows, by tenant, whenever its quota evicts a key or refuses a put.
	Pressure map[string]int64
}

// Metrics reads /metrics. A standby answers too, with zeros.
func (c *Client) Metrics(ctx context.Context, address string) (Metrics, error) {
	return call(ctx, c, request{method: http.MethodGet, address: address, path: "/metrics", limit: maxListingBytes}, parseMetrics)
}

const (
	capacityMetric = "master_total_capacity_bytes"
	// sinceEarlyEviction came with the same release, 0.3.14. No metric shows that eviction itself.
	sinceEarlyEviction = "master_client_liveness_active_clients"
)

// totals maps a metric to the field that sums it.
func (m *Metrics) totals() map[string]*int64 {
	return map[string]*int64{
		capacityMetric:                              &m.Capacity.TotalBytes,
		"master_allocated_bytes":                    &m.Capacity.UsedBytes,
		"master_total_file_capacity_bytes":          &m.Capacity.DiskTotalBytes,
		"master_allocated_file_size_bytes":          &m.Capacity.DiskUsedBytes,
		"master_key_count":                          &m.Capacity.Keys,
		"master_put_start_requests_total":           &m.Writes.Started,
		"master_batch_put_start_items_total":        &m.Writes.Started,
		"master_put_start_failures_total":           &m.Writes.Refused,
		"master_batch_put_start_failed_items_total": &m.Writes.Refused,
		"master_put_end_requests_total":             &m.Writes.Completed,
		"master_batch_put_end_items_total":          &m.Writes.Completed,
		"master_put_revoke_requests_total":          &m.Writes.Revoked,
		"master_batch_put_revoke_items_total":       &m.Writes.Revoked,
		sinceEarlyEviction:                          new(int64),
		"master_ping_requests_total":                &m.Pings,
	}
}

func isPressure(name string) bool {
	return name == "mooncake_tenant_evict_bytes_total" || name == "mooncake_tenant_quota_reject_total"
}

func parseMetrics(body io.Reader) (Metrics, error) {
	metrics := Metrics{Pressure: map[string]int64{}}
	totals := metrics.totals()
	samples, err := samplesOf(body, totals)
	if err != nil {
		return Metrics{}, err
	}
	parser := expfmt.NewTextParser(model.LegacyValidation)
	families, err := parser.TextToMetricFamilies(samples)
	if err != nil {
		return Metrics{}, err
	}
	if families[capacityMetric] == nil {
		return Metrics{}, errors.New(capacityMetric + " is missing")
	}
	metrics.Capacity.EvictsEarly = families[sinceEarlyEviction] != nil
	for name, family := range families {
		for _, sample := range family.GetMetric() {
			value := sample.GetUntyped().GetValue()
			if total, ok := totals[name]; ok {
				*total = add(*total, value)
				continue
			}
			for _, label := range sample.GetLabel() {
				if tenant := label.GetValue(); label.GetName() == "tenant_id" {
					metrics.Pressure[tenant] = add(metrics.Pressure[tenant], value)
				}
			}
		}
	}
	return metrics, nil
}

// samplesOf keeps only the lines of interest. With 1,000 tenants the rest is
// 400 kB, which the Prometheus parser would turn into megabytes of objects.
func samplesOf(body io.Reader, totals map[string]*int64) (io.Reader, error) {
	var kept bytes.Buffer
	lines := bufio.NewReader(body)
	for count := 0; count <= maxEntries; {
		line, err := lines.ReadSlice('\n')
		if errors.Is(err, bufio.ErrBufferFull) {
			// Only a tenant id of several kilobytes makes such a line, and it is not one of ours.
			for errors.Is(err, bufio.ErrBufferFull) {
				_, err = lines.ReadSlice('\n')
			}
			line = nil
		}
		if errors.Is(err, io.EOF) {
			if len(line) > 0 {
				return nil, io.ErrUnexpectedEOF
			}
			return &kept, nil
		}
		if err != nil {
			return nil, err
		}
		if end := bytes.IndexAny(line, "{ "); end > 0 && (totals[string(line[:end])] != nil || isPressure(string(line[:end]))) {
			kept.Write(line)
			count += max(1, bytes.Count(line, []byte("="))/2)
		}
	}
	return nil, errTooMany
}

// add sums without overflow, and ignores what is not a count.
func add(sum int64, value float64) int64 {
	switch {
	case math.IsNaN(value) || value <= 0:
		return sum
	case value >= float64(math.MaxInt64-sum):
		return math.MaxInt64
	default:
		return sum + int64(value)
	}
}
