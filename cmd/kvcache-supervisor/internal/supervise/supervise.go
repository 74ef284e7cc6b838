// Package supervise runs a master only while this replica holds the Lease.
package supervise

import (
	"context"
	"log/slog"
	"time"

	"k8s.io/apimachinery/pkg/types"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/election"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/master"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/standby"
)

// deadmanDelay lies after the orderly end of a term, and before anyone else can win.
const deadmanDelay = (election.RenewDeadline + election.LeaseDuration) / 2

// Config says what to run, and under which Lease.
type Config struct {
	Client coordinationclient.LeasesGetter
	Lease  types.NamespacedName
	// Address is the host at which clients reach this replica.
	Address string
	Command master.Command
	Policy  master.Policy
	Log     *slog.Logger
}

type supervisor struct {
	Config
	candidate election.Candidate
	standby   *standby.Server
	deadman   *deadman
}

// Run stands for election until ctx ends, which is no error, or until the master ends by itself,
// which is a *master.ExitError. After a lost Lease it stands again.
func Run(ctx context.Context, config Config) error {
	s, err := newSupervisor(config)
	if err != nil {
		return err
	}
	defer s.standby.Close()

	err = s.preflight(ctx)
	for err == nil && ctx.Err() == nil {
		err = s.term(ctx)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

func newSupervisor(config Config) (*supervisor, error) {
	timer, err := newDeadman()
	if err != nil {
		return nil, err
	}
	s := &supervisor{Config: config, standby: standby.New(config.Command.AdminAddress), deadman: timer}
	s.candidate = election.Candidate{
		Client: config.Client,
		Lease:  config.Lease,
		// Mooncake puts no brackets around an IPv6 address here.
		Identity: config.Address + ":" + config.Command.RPCPort,
		Observed: func(view election.View) { s.standby.SetLeader(view.Holder, view.Transitions) },
		Renewed:  func(sent time.Time) { timer.arm(sent.Add(deadmanDelay)) },
	}
	return s, nil
}

// preflight answers probes meanwhile but names no leader, so a rollout does not count on this Pod yet.
func (s *supervisor) preflight(ctx context.Context) error {
	if err := s.standby.Open(ctx); err != nil {
		return err
	}
	if err := s.Policy.Relink(); err != nil {
		return err
	}
	s.Command = s.Command.SkipLauncher(ctx)
	s.Log.Info("Trying the master on scratch ports", "master", s.Command.Argv[0])
	return master.Preflight(ctx, s.Command)
}

func (s *supervisor) term(ctx context.Context) error {
	if err := s.standby.Open(ctx); err != nil {
		return err
	}
	s.Log.Info("Standing by", "lease", s.Lease, "identity", s.candidate.Identity)
	err := s.candidate.Term(ctx, s.lead)
	s.deadman.disarm()
	s.standby.SetLeader("", 0)
	if err == nil && ctx.Err() == nil {
		// Releasing can wait on a silent API server, and the liveness probe must not.
		err = s.standby.Open(ctx)
	}
	if err := s.candidate.Release(ctx); err != nil {
		s.Log.Warn("Leaving the Lease to expire", "err", err)
	}
	return err
}

// lead returns only once no process of the master is left.
func (s *supervisor) lead(term context.Context) error {
	s.Log.Info("Won the Lease; starting the master")
	s.standby.Close()
	if err := s.Policy.Relink(); err != nil {
		return err
	}
	process, err := master.Start(s.Command.Argv)
	if err != nil {
		return err
	}
	watching, stopWatching := context.WithCancel(term)
	defer stopWatching()
	select {
	case <-process.Exited():
		return process.Kill()
	case <-process.Hung(watching, s.Command.AdminAddress):
		_ = process.Kill()
		return master.ErrHung
	case <-term.Done():
		_ = process.Kill()
		s.Log.Info("Killed the master", "cause", context.Cause(term))
		return nil
	}
}
