package oplog

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kvcache-operator/kvcache-operator/cmd/internal/logstore"
)

const (
	// transferLifetime is how long a transfer can go on. The guard ends each one sooner.
	transferLifetime = time.Minute
	// finishLimit is how long a master that is to stop lets puts finish. It still answers reads.
	finishLimit = 3 * time.Second
	// flushStep is how long the log must have stood still to count as written.
	flushStep = 100 * time.Millisecond
)

// Ending is what a log does not say of its master's end. A put is logged only when it has finished, so
// the next master takes an unfinished one's memory for free, though its writer may still be sending. So it
// does with a key that never reached the log, and that may still be being read.
type Ending struct {
	// Allocation is a digest of how much of each segment was in use, or is empty after a crash.
	Allocation string `json:"allocation"`
	// Wait is how much longer the master itself would have refused writes.
	Wait time.Duration `json:"wait"`
}

// WriteWait returns how long after that ending this Store must hand out no memory.
func (s *Store) WriteWait(last Ending) time.Duration {
	if last.Allocation == s.restored {
		return last.Wait
	}
	return transferLifetime
}

// Ending describes a Store that has served, and is now dead.
func (s *Store) Ending() Ending {
	return Ending{Wait: max(time.Until(s.gate.writesAt), 0)}
}

// Fence lets the puts finish and reach the log, and then kills the Store, by the end of ctx.
func (s *Store) Fence(ctx context.Context) (_ Ending, keys int64) {
	disarm := context.AfterFunc(ctx, s.Master.Abort)
	s.gate.draining.Store(true)
	s.awaitPuts(ctx)
	s.gate.close()
	s.awaitLog(ctx)
	saveErr := s.saveSegments(ctx)
	last, err := s.metrics(ctx)
	// The next master opens such a segment to puts, while the keys that have moved off it may still be being read there.
	moving := HasLeavingMember(ctx, s.inner.AdminAddress)
	disarm()
	_ = s.Kill()
	ending := s.Ending()
	if err == nil && saveErr == nil && !moving {
		ending.Allocation = last.allocation()
	}
	return ending, last.keys()
}

// awaitPuts only saves the next master a wait. Its counters prove nothing.
func (s *Store) awaitPuts(ctx context.Context) {
	limit := finishLimit
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline)/2)
	}
	_ = wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, limit, false, func(ctx context.Context) (bool, error) {
		now, err := s.metrics(ctx)
		return now.openPuts() <= 0, err
	})
}

func (s *Store) awaitLog(ctx context.Context) {
	var before logstore.Size
	_ = wait.PollUntilContextTimeout(ctx, flushStep, 20*flushStep, true, func(ctx context.Context) (bool, error) {
		now, err := s.size(ctx)
		master, _ := s.metrics(ctx)
		still := now.Revision == before.Revision && master["ha_writer_waiting_slots"]+master["ha_writer_committed_queue_depth"] == 0
		before = now
		return still, err
	})
}
