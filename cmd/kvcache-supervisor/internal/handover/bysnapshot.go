package handover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/master"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/oplog"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/snapshot"
)

// bySnapshot kills a master at the instant of a last snapshot.
type bySnapshot struct {
	command master.Command
	log     *slog.Logger
}

const (
	releaseFlag = "put_start_release_timeout_sec"
	// releaseSeconds replaces Mooncake's 600 with the least that outlasts a guarded transfer. The space of a moved key stays
	// reserved for one to two such periods, and if its member has left by then, no snapshot can be written meanwhile.
	releaseSeconds = 60
	// unmountTime is how long a member that has been told to stop may take to do so.
	unmountTime = 5 * time.Second
)

func newBySnapshot(command master.Command, log *slog.Logger) bySnapshot {
	if command.Flag(releaseFlag, "") == "" {
		command.Argv = append(slices.Clip(command.Argv), fmt.Sprintf("-%s=%d", releaseFlag, releaseSeconds))
	}
	return bySnapshot{command, log}
}

// prove runs two hand-overs, the second with one key. The mechanism rests on a test
// switch, two lines of log and a private format, and any image may have changed one of them.
func (b bySnapshot) prove(ctx context.Context, dir snapshot.Dir) error {
	if err := b.cycle(ctx, dir, false, 0); err != nil {
		return err
	}
	if err := dir.Plant(); err != nil {
		return err
	}
	return b.try(ctx, dir, 1)
}

func (b bySnapshot) try(ctx context.Context, dir snapshot.Dir, keys int64) error {
	return b.cycle(ctx, dir, true, keys)
}

// cycle starts a master that no client can find, fences it, and counts the keys in the snapshot that it leaves in dir.
func (b bySnapshot) cycle(ctx context.Context, dir snapshot.Dir, restore bool, wantKeys int64) error {
	command, err := b.command.OnScratchPorts(ctx)
	if err != nil {
		return err
	}
	trial, err := master.StartTraced(ctx, command.Argv, string(dir), restore)
	if err != nil {
		return err
	}
	written := string(dir) + ".written"
	err = trial.Fence(ctx, written)()
	_ = trial.Kill()
	if err == nil {
		err = errors.Join(os.RemoveAll(string(dir)), os.Rename(written, string(dir)))
	}
	switch {
	case err != nil:
		return err
	case restore && !trial.Restored:
		return errors.New("the master refused the snapshot")
	}
	keys, err := dir.Tidy(time.Now())
	if err == nil && keys != wantKeys {
		return fmt.Errorf("the master kept %d of the snapshot's %d keys", keys, wantKeys)
	}
	return err
}

func (b bySnapshot) start(ctx context.Context, dir snapshot.Dir, from *received) (serving, began, error) {
	traced, err := master.StartTraced(ctx, b.command.Argv, string(dir), from != nil)
	var how began
	switch {
	case err != nil:
		return nil, how, err
	case from == nil:
	case traced.Restored:
		how.keys = from.Keys
	default:
		how.refused = &problem{reasonRestoreFailed, "the master refused the snapshot; the leader's log has its reason"}
	}
	return tracedMaster{b, traced, dir}, how, nil
}

type tracedMaster struct {
	bySnapshot

	traced *master.Traced
	dir    snapshot.Dir
}

func (t tracedMaster) process() *master.Process { return t.traced.Process }
func (tracedMaster) trouble() *problem          { return nil }

// settled tries a snapshot. The operator tells no member to stop while this leader does, but may just have.
func (t tracedMaster) settled(ctx context.Context, waited time.Duration) bool {
	if waited < unmountTime && oplog.HasLeavingMember(ctx, t.command.AdminAddress) {
		return false
	}
	dir := string(t.dir) + ".trial"
	err := t.traced.Snapshot(dir)
	_ = os.RemoveAll(dir)
	if err != nil {
		t.log.Warn("Serving on until a snapshot can be written", "err", err)
	}
	return err == nil
}

func (t tracedMaster) rehearsal(m *manifest, archive string) error {
	dir := snapshot.Dir(archive + ".files")
	err := t.traced.Snapshot(string(dir))
	if err == nil {
		m.Keys, err = t.tidy(dir)
	}
	if err != nil {
		return err
	}
	return m.pack(dir, archive)
}

func (t tracedMaster) fence(ctx context.Context, m *manifest) func() (snapshot.Dir, error) {
	dir := t.dir + ".last"
	written := t.traced.Fence(ctx, string(dir))
	return func() (_ snapshot.Dir, err error) {
		err = written()
		_ = t.traced.Kill()
		if err == nil {
			t.log.Info("The master has written its last snapshot")
			m.Keys, err = t.tidy(dir)
		}
		return dir, err
	}
}

func (t tracedMaster) kill(*manifest) (snapshot.Dir, *master.ExitError) { return "", t.traced.Kill() }

// tidy keeps the space of an unfinished put unused for as long as the master would.
func (b bySnapshot) tidy(dir snapshot.Dir) (keys int64, _ error) {
	seconds, _ := strconv.Atoi(b.command.Flag(releaseFlag, ""))
	return dir.Tidy(time.Now().Add(time.Duration(cmp.Or(seconds, releaseSeconds)) * time.Second))
}
