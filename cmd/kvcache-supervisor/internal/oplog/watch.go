package oplog

import (
	"context"
	"errors"
	"time"
)

const (
	watchPeriod = 2 * time.Second
	// stuckChecks is how many checks in a row must find the master failing to write its log.
	stuckChecks = 5
)

// watch kills a master that can log nothing, and so evict nothing. The next one starts from what is logged.
func (s *Store) watch(ctx context.Context) {
	if cause := s.awaitFault(ctx); ctx.Err() == nil {
		s.Log.Warn("Killing the master", "cause", cause)
		s.Master.Abort()
	}
}

func (s *Store) awaitFault(ctx context.Context) string {
	hung := s.etcd.Hung(ctx, s.etcdAddress)
	for stuck := 0; stuck < stuckChecks; {
		select {
		case <-ctx.Done():
			return ""
		case <-s.etcd.Exited():
			return "its etcd has ended"
		case <-hung:
			return "its etcd hangs"
		case <-time.After(watchPeriod):
		}
		if _, err := get(ctx, s.inner.AdminAddress, "/get_all_segments"); errors.Is(err, errNotServing) {
			return "it has stepped down, and would forget its segments if it were promoted again"
		}
		if now, _ := s.metrics(ctx); now.failsToLog() {
			stuck++
		} else {
			stuck = 0
		}
	}
	return "it cannot write its log"
}
