package handover

import (
	"context"
	"log/slog"
	"time"

	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/master"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/oplog"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/snapshot"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// byLog has a master log each change, so its index outlives it however it ends.
type byLog struct {
	command master.Command
	log     *slog.Logger
}

func (b byLog) open(ctx context.Context, dir snapshot.Dir) (*oplog.Store, error) {
	return oplog.Start(ctx, oplog.Config{Command: b.command, Dir: string(dir), Log: b.log})
}

func (b byLog) prove(ctx context.Context, dir snapshot.Dir) error {
	store, err := b.open(ctx, dir)
	if err != nil {
		return err
	}
	defer func() { _ = store.Kill() }()
	return store.Plant(ctx)
}

// try has no count to compare, since the copy was made in mid-flight.
func (b byLog) try(ctx context.Context, dir snapshot.Dir, _ int64) error {
	store, err := b.open(ctx, dir)
	if err == nil {
		_ = store.Kill()
	}
	return err
}

func (b byLog) start(ctx context.Context, dir snapshot.Dir, from *received) (serving, began, error) {
	store, err := b.open(ctx, dir)
	if err != nil && from != nil && ctx.Err() == nil {
		b.log.Warn("Trying the log once more, with new processes", "err", err)
		store, err = b.open(ctx, dir)
	}
	if err != nil {
		return nil, began{}, err
	}
	how := began{keys: store.Keys}
	if from != nil {
		if at := from.fenced.Add(store.WriteWait(from.Ending)); time.Now().Before(at) {
			how.writesAt = at
		}
	}
	if err := store.Serve(ctx, how.writesAt); err != nil {
		_ = store.Kill()
		return nil, began{}, err
	}
	return loggedMaster{store}, how, nil
}

type loggedMaster struct{ store *oplog.Store }

func (l loggedMaster) process() *master.Process { return l.store.Master }

func (l loggedMaster) trouble() *problem {
	return explain(l.store.PruningFailure(), v1alpha1.ReasonPruningFailed, "the leader's log keeps growing")
}

// settled lets a move end first. The next master would refuse writes for a minute otherwise, the mover's too.
func (l loggedMaster) settled(ctx context.Context, waited time.Duration) bool {
	return waited > successorTimeout/2 || !oplog.HasLeavingMember(ctx, l.store.AdminAddress())
}

func (l loggedMaster) rehearsal(m *manifest, archive string) error {
	return l.store.Copy(func() error { return m.pack(snapshot.Dir(l.store.Dir), archive) })
}

func (l loggedMaster) fence(ctx context.Context, m *manifest) func() (snapshot.Dir, error) {
	m.Ending, m.Keys = l.store.Fence(ctx)
	return func() (snapshot.Dir, error) { return snapshot.Dir(l.store.Dir), nil }
}

func (l loggedMaster) kill(m *manifest) (snapshot.Dir, *master.ExitError) {
	exit := l.store.Kill()
	m.Ending = l.store.Ending()
	return snapshot.Dir(l.store.Dir), exit
}
