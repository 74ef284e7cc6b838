package oplog

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/kvcache-operator/kvcache-operator/cmd/internal/logstore"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/master"
)

var errNotServing = errors.New("the master does not serve")

// direct takes no proxy from the environment.
var direct = &http.Client{Transport: &http.Transport{IdleConnTimeout: 10 * time.Second}}

func get(ctx context.Context, address, path string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+address+path, nil)
	if err != nil {
		return nil, err
	}
	response, err := direct.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusServiceUnavailable {
		return nil, errNotServing
	}
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s answered %s", path, response.Status)
	}
	return io.ReadAll(response.Body)
}

func getJSON[T any](ctx context.Context, address, path string) (answer T, _ error) {
	body, err := get(ctx, address, path)
	if err == nil {
		err = json.Unmarshal(body, &answer)
	}
	return answer, err
}

func awaitAnswer(ctx context.Context, name string, process *master.Process, address, path string) error {
	watching, stop := context.WithCancel(ctx)
	defer stop()
	hung := process.Hung(watching, address)
	for {
		attempt, cancel := context.WithTimeout(ctx, time.Second)
		_, err := get(attempt, address, path)
		if cancel(); err == nil {
			return nil
		}
		select {
		case <-process.Exited():
			return fmt.Errorf("%s ended as it started; the leader's log has its reason", name)
		case <-hung:
			return fmt.Errorf("%s hung as it started", name)
		case <-ctx.Done():
			return fmt.Errorf("%s did not get ready: %w", name, context.Cause(ctx))
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func (s *Store) size(ctx context.Context) (logstore.Size, error) {
	return getJSON[logstore.Size](ctx, s.etcdAddress, logstore.Path)
}

// metrics has a master's series by their names and labels, as it prints them.
type metrics map[string]float64

func (s *Store) metrics(ctx context.Context) (metrics, error) {
	return metricsAt(ctx, s.inner.AdminAddress)
}

func metricsAt(ctx context.Context, address string) (metrics, error) {
	page, err := get(ctx, address, "/metrics")
	found := metrics{}
	for line := range strings.Lines(string(page)) {
		series, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		if value, err := strconv.ParseFloat(text, 64); err == nil {
			found[series] = value
		}
	}
	return found, err
}

func (m metrics) keys() int64 { return int64(m["master_key_count"]) }

// segmentBytes returns what is allocated under each segment's name.
func (m metrics) segmentBytes() map[string]float64 {
	used := map[string]float64{}
	for series, value := range m {
		if rest, ok := strings.CutPrefix(series, `segment_allocated_bytes{segment="`); ok && value != 0 {
			used[strings.TrimSuffix(rest, `"}`)] = value
		}
	}
	return used
}

func (m metrics) allocation() string {
	return fmt.Sprintf("%x", sha256.Sum256(fmt.Append(nil, m.segmentBytes())))
}

func (m metrics) openPuts() float64 {
	single := m["master_put_start_requests_total"] - m["master_put_start_failures_total"] - m["master_put_start_object_already_exists_total"] -
		m["master_put_end_requests_total"] - m["master_put_revoke_requests_total"]
	batched := m["master_batch_put_start_items_total"] - m["master_batch_put_start_failed_items_total"] - m["master_batch_put_start_object_already_exists_total"] -
		m["master_batch_put_end_items_total"] - m["master_batch_put_revoke_items_total"]
	return single + batched
}

func (m metrics) failsToLog() bool {
	accepting, known := m["ha_writer_accepting"]
	return known && accepting == 0
}
