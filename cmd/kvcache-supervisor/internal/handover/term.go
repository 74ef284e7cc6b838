package handover

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/master"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/snapshot"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// Start starts the master of the term that has just been won, from the last term's index if that is safe.
func (k *Keeper) Start(ctx context.Context) (*master.Process, error) {
	term, replaced := k.record.Won()
	o := newOffer(term, k.settings, filepath.Join(k.Dir, "term-"+term.ID))
	got, lost := k.fetch(ctx, term, replaced, o.index())
	if last := k.offer.Load(); last != nil {
		<-last.settled
		last.withdraw()
	}
	o.began, o.inherited = time.Now(), got.Crashes
	process, how, err := k.start(ctx, o, &got, lost)
	if err != nil {
		o.withdraw()
		return nil, err
	}
	if how.refused == nil {
		k.Log.Info("Kept the cache", "keys", how.keys, "writesWait", max(time.Until(how.writesAt), 0).Round(time.Second))
	} else {
		k.Log.Warn("Starting with an empty cache", "reason", how.refused.Reason, "why", how.refused.Message)
	}
	k.offer.Store(o)
	k.report.started(got, how)
	k.rehearsed.Store(true)
	return process, nil
}

// start restores what was received unless lost is set.
func (k *Keeper) start(ctx context.Context, o *offer, from *received, lost *problem) (*master.Process, began, error) {
	if ctx.Err() != nil {
		return nil, began{}, context.Cause(ctx)
	}
	o.revokeWill()
	if unable := k.unable.Load(); unable != nil {
		process, err := master.Start(k.command.Argv)
		return process, began{refused: unable}, errors.Join(err, o.index().Clear())
	}
	if lost != nil {
		from = nil
	}
	if err := k.prepareTerm(o, from); err != nil {
		return nil, began{}, err
	}
	limited, cancel := context.WithTimeout(ctx, transferLimit)
	defer cancel()
	current, how, err := k.method.start(limited, o.index(), from)
	switch _, exited := errors.AsType[*master.ExitError](err); {
	case err != nil && lost == nil:
		return k.start(ctx, o, nil, explain(err, reasonRestoreFailed, "the master failed while it restored the index"))
	case err != nil && (exited || ctx.Err() != nil || k.settings.Log):
		return nil, began{}, err
	case err != nil:
		k.giveUp(explainProof(err))
		return k.start(ctx, o, nil, lost)
	case lost != nil:
		how.refused = lost
	}
	k.serving.Store(&current)
	return current.process(), how, nil
}

func (k *Keeper) prepareTerm(o *offer, from *received) (err error) {
	if from == nil {
		err = o.index().Clear()
	}
	if err == nil && k.settings.Log {
		err = o.writeWill()
	}
	if err == nil && from != nil {
		k.Log.Info("Restoring the snapshot")
	}
	return err
}

// Linger returns when a replica that was told to stop should end its term: once a standby can take over, and the index can be passed on.
func (k *Keeper) Linger(ctx context.Context) {
	since, nextLook := time.Now(), time.Time{}
	_ = wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, successorTimeout, true, func(ctx context.Context) (bool, error) {
		if term, _ := k.record.Won(); term.ID == "" || !k.handsOver() {
			return true, nil
		}
		current, began := k.serving.Load(), time.Now()
		if current == nil || !k.report.successorSince(since) || began.Before(nextLook) {
			return false, nil
		}
		settled := (*current).settled(ctx, began.Sub(since))
		nextLook = time.Now().Add(time.Second + 4*time.Since(began))
		return settled, nil
	})
}

func (k *Keeper) handsOver() bool {
	return k.unable.Load() == nil && k.record.Annotation(v1alpha1.AnnotationNoSuccessor) == ""
}

// Stop ends the master of a term that has ended in good order. It returns once the master is dead,
// which is by the deadline. The snapshot is written meanwhile.
func (k *Keeper) Stop(process *master.Process, deadline time.Time) {
	if !k.handsOver() {
		_, _ = k.Kill(process, nil)
		return
	}
	k.Log.Info("Fencing the master")
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	o := k.offer.Load()
	reap := (*k.serving.Swap(nil)).fence(ctx, &o.manifest)
	k.end(o)
	k.Log.Info("Fenced the master")
	reaped := make(chan struct{})
	k.reaped = reaped
	go func() {
		dir, err := reap()
		close(reaped)
		k.leave(o, dir, err)
	}()
}

// Kill ends a master at once, and returns the cause, or else how the master ended. kept is true if its index is left for another term.
func (k *Keeper) Kill(process *master.Process, cause *master.ExitError) (_ *master.ExitError, kept bool) {
	o := k.offer.Load()
	var dir snapshot.Dir
	var exit *master.ExitError
	if current := k.serving.Swap(nil); current != nil {
		dir, exit = (*current).kill(&o.manifest)
	} else {
		exit = process.Kill()
	}
	exit = cmp.Or(cause, exit)
	// If even the empty start after a crash loop has died, a new container or another replica must try.
	if dir == "" || !k.handsOver() || o.crashes() > maxCrashes {
		o.settle(errNoSnapshot)
		o.withdraw()
		return exit, false
	}
	k.end(o)
	o.manifest.Crashes, o.manifest.Cause = o.crashes()+1, exit.Error()
	k.Log.Warn("The master is dead, and has left its log", "err", exit)
	go k.leave(o, dir, nil)
	return exit, true
}

func (k *Keeper) end(o *offer) {
	o.fenced, o.manifest.Settings = time.Now(), k.settings
	// The Lease may have been made again during the term.
	o.manifest.Term, _ = k.record.Won()
}

// leave settles an offer with the index in dir, unless getting it there has failed.
func (k *Keeper) leave(o *offer, dir snapshot.Dir, err error) {
	if err == nil {
		err = o.manifest.pack(dir, o.archive())
	}
	if err == nil {
		k.Log.Info("The snapshot is ready", "keys", o.manifest.Keys)
	} else {
		k.Log.Warn("The last snapshot failed", "err", err)
	}
	o.settle(explain(err, reasonSnapshotFailed, "the last leader's snapshot failed"))
}
