package supervise

import (
	"cmp"
	"context"
	"time"

	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/election"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/master"
)

// keeper starts and stops the master of each term. handover.Keeper says what each method is for.
type keeper interface {
	Record() *election.Record
	Prepare(context.Context, master.Command) error
	StandBy(context.Context)
	Fit() bool
	Start(context.Context) (*master.Process, error)
	Linger(context.Context)
	Stop(process *master.Process, deadline time.Time)
	Kill(process *master.Process, cause *master.ExitError) (exit *master.ExitError, kept bool)
	AwaitPorts()
	Close()
}

// noHandover starts each master empty, and stops it at once.
type noHandover struct{ command master.Command }

func (n *noHandover) Prepare(_ context.Context, command master.Command) error {
	n.command = command
	return nil
}

func (n *noHandover) Start(context.Context) (*master.Process, error) {
	return master.Start(n.command.Argv)
}

func (*noHandover) Stop(process *master.Process, _ time.Time) { _ = process.Kill() }

func (*noHandover) Kill(process *master.Process, cause *master.ExitError) (*master.ExitError, bool) {
	return cmp.Or(cause, process.Kill()), false
}

func (*noHandover) Record() *election.Record { return nil }
func (*noHandover) StandBy(context.Context)  {}
func (*noHandover) Fit() bool                { return true }
func (*noHandover) Linger(context.Context)   {}
func (*noHandover) AwaitPorts()              {}
func (*noHandover) Close()                   {}
