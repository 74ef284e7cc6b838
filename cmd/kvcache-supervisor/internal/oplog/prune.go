package oplog

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// The log is pruned whenever it has grown by this much. A pruning costs in proportion to the keys, so each put bears a fixed share.
	pruneLeastBytes, pruneBytesPerKey = 8 << 20, 100

	pruneLimit = 10 * time.Minute
	pruneRetry = 30 * time.Second
)

// PruningFailure returns why the log has not been pruned, or nil.
func (s *Store) PruningFailure() error {
	if failure := s.pruningFail.Load(); failure != nil {
		return *failure
	}
	return nil
}

func (s *Store) prune(ctx context.Context) {
	var least int64
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		size, err := s.size(ctx)
		if err != nil {
			return
		}
		if least = min(least, size.Bytes); size.Bytes-least < pruneLeastBytes {
			return
		}
		if now, err := s.metrics(ctx); err != nil || size.Bytes-least < pruneBytesPerKey*now.keys() {
			return
		}
		began := time.Now()
		if err = s.pruneOnce(ctx); ctx.Err() != nil {
			return
		}
		if s.pruningFail.Store(&err); err == nil {
			s.Log.Info("Pruned the log", "bytes", size.Bytes, "took", time.Since(began))
			// The space comes back with etcd's next compaction.
			size, _ = s.size(ctx)
			least = size.Bytes
			return
		}
		s.Log.Warn("The log could not be pruned", "err", err)
		select {
		case <-ctx.Done():
		case <-time.After(pruneRetry):
		}
	}, time.Second)
}

// pruneOnce runs a second master until it has written one snapshot. Only such a follower does so, and drops the log up to the snapshot before.
func (s *Store) pruneOnce(ctx context.Context) error {
	s.files.Lock()
	defer s.files.Unlock()
	command, follower, err := s.run(ctx, "-snapshot_interval_seconds=1", "-snapshot_chunk_object_count=50000", "-oplog_poll_interval_ms=100",
		"-minloglevel=2", "-enable_http_metadata_server=false", "-enable_kv_events=false")
	if err != nil {
		return err
	}
	defer func() { _ = follower.Kill() }()
	follower.YieldMemory()
	return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, pruneLimit, false, func(ctx context.Context) (bool, error) {
		select {
		case <-follower.Exited():
			return false, errors.New("the master that prunes it has ended, perhaps for lack of memory")
		default:
		}
		now, _ := metricsAt(ctx, command.AdminAddress) // It may still be starting.
		for series, value := range now {
			if value > 0 && strings.HasPrefix(series, "ha_snapshot_errors_total") {
				return false, fmt.Errorf("the master that prunes it reports %s", series)
			}
		}
		return now[`ha_snapshot_operations_total{operation="prune"}`]+now[`ha_snapshot_skips_total{reason="no_new_batch"}`] > 0, nil
	})
}
