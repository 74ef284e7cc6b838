// Package handover passes a master's index from one supervisor to the next.
//
// A leader that stops kills its master at the instant of a last snapshot. Whoever replaces its term
// on the Lease fetches that snapshot and starts from it. On any doubt a master starts empty, because an
// index that is out of date points at memory which holds other keys' bytes.
package handover

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"path/filepath"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/election"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/master"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/snapshot"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// These two and the time to write a snapshot must fit in the Pod's grace period.
const (
	// successorTimeout is how long a leader that was told to stop serves on, waiting for a standby.
	successorTimeout = 3 * time.Minute
	// snapshotOfferTimeout is how long it then keeps its snapshot for whoever wins.
	snapshotOfferTimeout = time.Minute
)

// Config is what a Keeper needs.
type Config struct {
	// Dir is for snapshots. Whatever it holds at the start is removed.
	Dir string
	// Address is where to listen for the other replicas, as they dial it.
	Address string
	// Template identifies this replica's image and flags.
	Template string
	Log      *slog.Logger
}

// Keeper starts and stops one replica's masters so that their index is kept.
type Keeper struct {
	Config

	// Command is set by Prepare.
	Command master.Command

	record election.Record
	server *http.Server
	report report
	// unable is why this replica serves as it would without a Keeper, or nil.
	unable  atomic.Pointer[problem]
	serving atomic.Pointer[master.Traced]
	offer   atomic.Pointer[offer]
	// reaped is closed once no process of the last master is left.
	reaped chan struct{}

	// proofTimedOut means that unable may only come of a busy node.
	proofTimedOut bool
	rehearsed     atomic.Bool
	rehearsals    rehearsals
}

// New returns a Keeper that has yet to be prepared.
func New(config Config) *Keeper {
	k := &Keeper{Config: config}
	k.record.Address, k.record.Annotate = config.Address, k.annotate
	k.record.Unfit = func() bool { return k.unable.Load() != nil }
	k.record.Offers = func() bool {
		o := k.offer.Load()
		return o != nil && !closed(o.gone)
	}
	k.server = &http.Server{Handler: k.routes(), ReadHeaderTimeout: silenceLimit, WriteTimeout: transferLimit, IdleTimeout: time.Minute}
	return k
}

// Record is for the election.
func (k *Keeper) Record() *election.Record { return &k.record }

// Prepare proves that the command's master can be handed over, and starts to listen. A failed proof is reported, and is no error.
func (k *Keeper) Prepare(ctx context.Context, command master.Command) error {
	k.Command = command
	if err := snapshot.Dir(k.Dir).Clear(); err != nil {
		return fmt.Errorf("preparing the directory for snapshots: %w", err)
	}
	k.Log.Info("Trying a hand-over on scratch ports")
	if err := k.prove(ctx); ctx.Err() != nil {
		return ctx.Err()
	} else if err != nil {
		k.giveUp(explainProof(err))
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", k.Address)
	if err != nil {
		return fmt.Errorf("opening the hand-over port: %w", err)
	}
	go func() { _ = k.server.Serve(listener) }()
	return nil
}

func (k *Keeper) giveUp(p *problem) {
	k.Log.Warn("This replica cannot keep the cache", "reason", p.Reason, "why", p.Message)
	k.unable.Store(p)
}

// Start starts the master of the term that has just been won, from the last term's index if that is safe.
func (k *Keeper) Start(ctx context.Context) (*master.Process, error) {
	term, replaced := k.record.Won()
	dir := snapshot.Dir(filepath.Join(k.Dir, "master"))
	got, lost := k.fetch(ctx, term, replaced, dir)
	if last := k.offer.Load(); last != nil {
		<-last.settled
		last.withdraw()
	}
	process, lost, err := k.start(ctx, dir, lost)
	if err != nil {
		return nil, err
	}
	if lost == nil {
		k.Log.Info("Kept the cache", "keys", got.keys)
	} else {
		k.Log.Warn("Starting with an empty cache", "reason", lost.Reason, "why", lost.Message)
	}
	k.offer.Store(newOffer(term, filepath.Join(k.Dir, "archive")))
	k.report.started(got, lost)
	k.rehearsed.Store(true)
	return process, nil
}

// start restores what is in dir unless lost is set. It returns why the master is empty, if it is.
func (k *Keeper) start(ctx context.Context, dir snapshot.Dir, lost *problem) (*master.Process, *problem, error) {
	if ctx.Err() != nil {
		return nil, nil, context.Cause(ctx)
	}
	if unable := k.unable.Load(); unable != nil {
		process, err := master.Start(k.Command.Argv)
		return process, unable, errors.Join(err, dir.Clear())
	}
	if lost == nil {
		k.Log.Info("Restoring the snapshot")
	} else if err := dir.Clear(); err != nil {
		return nil, nil, err
	}
	limited, cancel := context.WithTimeout(ctx, transferLimit)
	defer cancel()
	traced, err := master.StartTraced(limited, k.Command.Argv, string(dir), lost == nil)
	switch _, exited := errors.AsType[*master.ExitError](err); {
	case err != nil && lost == nil:
		return k.start(ctx, dir, explain(err, reasonRestoreFailed, "the master failed while it restored the snapshot"))
	case err != nil && (exited || ctx.Err() != nil):
		return nil, nil, err
	case err != nil:
		k.giveUp(explainProof(err))
		return k.start(ctx, dir, lost)
	case lost == nil && !traced.Restored:
		lost = &problem{reasonRestoreFailed, "the master refused the snapshot; the leader's log has its reason"}
	}
	k.serving.Store(traced)
	return traced.Process, lost, nil
}

// Linger returns when a replica that was told to stop should end its term: once a standby can take over.
func (k *Keeper) Linger(ctx context.Context) {
	since := time.Now()
	_ = wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, successorTimeout, true, func(context.Context) (bool, error) {
		term, _ := k.record.Won()
		hasSuccessor := k.serving.Load() != nil && k.report.successorSince(since)
		return term.ID == "" || !k.handsOver() || hasSuccessor, nil
	})
}

func (k *Keeper) handsOver() bool {
	return k.unable.Load() == nil && k.record.Annotation(v1alpha1.AnnotationNoSuccessor) == ""
}

// Stop ends the master of a term that has ended in good order. It returns once the master is dead,
// which is by the deadline. The snapshot is written meanwhile.
func (k *Keeper) Stop(process *master.Process, deadline time.Time) {
	if !k.handsOver() {
		_ = k.Kill(process)
		return
	}
	k.Log.Info("Fencing the master")
	ctx, cancel := context.WithDeadline(context.Background(), deadline)
	defer cancel()
	o, dir := k.offer.Load(), filepath.Join(k.Dir, "last")
	written := k.serving.Swap(nil).Fence(ctx, dir)
	o.fenced, o.manifest.Settings = time.Now(), settingsOf(k.Command)
	// The Lease may have been made again during the term.
	o.manifest.Term, _ = k.record.Won()
	k.Log.Info("Fenced the master")
	reaped := make(chan struct{})
	k.reaped = reaped
	go func() {
		err := written()
		_ = process.Kill()
		close(reaped)
		if err == nil {
			k.Log.Info("The master has written its last snapshot")
			err = o.manifest.pack(snapshot.Dir(dir), o.archive, releaseTimeout(k.Command))
		}
		if err == nil {
			k.Log.Info("The snapshot is ready", "keys", o.manifest.Keys)
		} else {
			k.Log.Warn("The last snapshot failed", "err", err)
		}
		o.settle(explain(err, reasonSnapshotFailed, "the last leader's snapshot failed"))
	}()
}

// Kill ends a master with no snapshot.
func (k *Keeper) Kill(process *master.Process) *master.ExitError {
	k.serving.Store(nil)
	exit := process.Kill()
	o := k.offer.Load()
	o.settle(errNoSnapshot)
	o.withdraw()
	return exit
}

// AwaitPorts returns once the master's ports are free. The writer of its last snapshot inherits them.
func (k *Keeper) AwaitPorts() {
	if k.reaped != nil {
		<-k.reaped
	}
}

// Close gives a successor time to fetch the last snapshot, and stops listening.
func (k *Keeper) Close() {
	if o := k.offer.Load(); o != nil {
		<-o.settled
		select {
		case <-o.gone:
		case <-time.After(snapshotOfferTimeout):
			k.Log.Warn("Nobody came for the snapshot")
		}
	}
	ctx, cancel := context.WithTimeout(context.Background(), silenceLimit)
	defer cancel()
	_ = k.server.Shutdown(ctx)
}
