package handover

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/master"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/snapshot"
)

// proofLimit is far above the few seconds that a proof takes, since a leader's failure is for its container's life.
const proofLimit = time.Minute

// prove runs two hand-overs on scratch ports, the second with one key. The mechanism rests on a test
// switch, two lines of log and a private format, and any image may have changed one of them.
func (k *Keeper) prove(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, proofLimit)
	defer cancel()
	defer func() { k.proofTimedOut = err != nil && ctx.Err() != nil }()
	dir := snapshot.Dir(filepath.Join(k.Dir, "proof"))
	defer func() { _ = os.RemoveAll(string(dir)) }()
	if err := dir.Clear(); err != nil {
		return err
	}
	if err := k.try(ctx, dir, false, 0); err != nil {
		return err
	}
	if err := dir.Plant(); err != nil {
		return err
	}
	return k.try(ctx, dir, true, 1)
}

// try starts a master that no client can find, fences it, and counts the keys in the snapshot that it leaves in dir.
func (k *Keeper) try(ctx context.Context, dir snapshot.Dir, restore bool, wantKeys int64) error {
	command, err := k.Command.OnScratchPorts(ctx)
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
