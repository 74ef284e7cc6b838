// Package handover passes a master's index from one supervisor to the next.
//
// A term leaves its master's index as of the master's death: a last snapshot, or a log. Both are called the snapshot
// on their way. Whoever replaces that term on the Lease fetches it and starts from it. On any doubt a master
// starts empty, because an index that is out of date points at memory which holds other keys' bytes.
package handover

import (
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/election"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/master"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/oplog"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/snapshot"
)

// These two and the time to write a snapshot must fit in the Pod's grace period.
const (
	// successorTimeout is how long a leader that was told to stop serves on, waiting for a standby.
	successorTimeout = 3 * time.Minute
	// snapshotOfferTimeout is how long it then keeps its snapshot for whoever wins.
	snapshotOfferTimeout = time.Minute
)

// proofLimit is far above the few seconds that a proof takes, since a leader's failure is for its container's life.
const proofLimit = time.Minute

// Config is what a Keeper needs.
type Config struct {
	// Dir is for snapshots and logs. Whatever it holds at the start is removed, unless that is the last container's log.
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

	// These are set by Prepare.
	command  master.Command
	method   method
	settings settings

	record election.Record
	server *http.Server
	report report
	// unable is why this replica serves as it would without a Keeper, or nil.
	unable  atomic.Pointer[problem]
	serving atomic.Pointer[serving]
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
	k.record.Logs = func() bool { return k.settings.Log && k.unable.Load() == nil }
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
	k.command, k.method, k.settings = command, newBySnapshot(command, k.Log), settingsOf(command)
	if oplog.Supported(command.KnownFlags(ctx)) {
		k.method, k.settings.Log = byLog{command, k.Log}, true
	}
	// A log is proof enough, and its Lease is running out.
	if !k.inherit() {
		if err := snapshot.Dir(k.Dir).Clear(); err != nil {
			return fmt.Errorf("preparing the directory for snapshots: %w", err)
		}
		k.Log.Info("Trying a hand-over on scratch ports")
		if err := k.prove(ctx); ctx.Err() != nil {
			return ctx.Err()
		} else if err != nil {
			k.giveUp(explainProof(err))
		}
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", k.Address)
	if err != nil {
		return fmt.Errorf("opening the hand-over port: %w", err)
	}
	go func() { _ = k.server.Serve(listener) }()
	return nil
}

func (k *Keeper) prove(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, proofLimit)
	defer cancel()
	dir := snapshot.Dir(filepath.Join(k.Dir, "proof"))
	defer func() { _ = os.RemoveAll(string(dir)) }()
	err := dir.Clear()
	if err == nil {
		err = k.method.prove(ctx, dir)
	}
	k.proofTimedOut = err != nil && ctx.Err() != nil
	return err
}

func (k *Keeper) giveUp(p *problem) {
	k.Log.Warn("This replica cannot keep the cache", "reason", p.Reason, "why", p.Message)
	k.unable.Store(p)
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
