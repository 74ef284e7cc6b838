package handover

import (
	"context"
	"time"

	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/master"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/snapshot"
)

// method is a way to get a master's index into a directory, and out again: by snapshot up to Mooncake 0.3.13, and by log after it.
type method interface {
	// prove shows on scratch ports that it works with this image and these flags.
	prove(ctx context.Context, dir snapshot.Dir) error
	// try restores an index where no client can find it.
	try(ctx context.Context, dir snapshot.Dir, keys int64) error
	// start has a master serve from what was received into dir, or empty if that is nil.
	start(ctx context.Context, dir snapshot.Dir, from *received) (serving, began, error)
}

// began is how a master started.
type began struct {
	keys int64
	// refused is set if it started empty in spite of an index.
	refused  *problem
	writesAt time.Time
}

// serving is a master that a method has started. Exactly one of fence and kill must be called.
type serving interface {
	process() *master.Process
	// trouble is what is going wrong with the keeping of its index, or nil.
	trouble() *problem
	// settled reports whether a fence would now keep the index, for a master that was told to stop that long ago.
	settled(ctx context.Context, waited time.Duration) bool
	// rehearsal packs an index to try.
	rehearsal(m *manifest, archive string) error
	// fence returns once the master is dead, which is by the end of ctx. reap frees the ports, and returns the directory of the index.
	fence(ctx context.Context, m *manifest) (reap func() (snapshot.Dir, error))
	// kill returns the directory of the index, or "" if it has gone with the master.
	kill(m *manifest) (snapshot.Dir, *master.ExitError)
}
