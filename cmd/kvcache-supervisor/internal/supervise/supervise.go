// Package supervise runs a master only while this replica holds the Lease.
package supervise

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"

	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/election"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/handover"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/master"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/standby"
)

// deadmanDelay lies after the orderly end of a term, and before anyone else can win.
const deadmanDelay = (election.RenewDeadline + election.LeaseDuration) / 2

// errIndexLeft ends a term whose master has died and left its index.
var errIndexLeft = errors.New("the master has left its index")

// Config says what to run, and under which Lease.
type Config struct {
	Client coordinationclient.LeasesGetter
	Lease  types.NamespacedName
	// Address is the host at which clients reach this replica.
	Address string
	Command master.Command
	Policy  master.Policy
	// Handover is nil if each master is to start empty.
	Handover *handover.Config
	Log      *slog.Logger
}

type supervisor struct {
	Config
	candidate election.Candidate
	standby   *standby.Server
	deadman   *deadman
	keeper    keeper
	// renewed is when the last successful claim of the Lease was sent.
	renewed atomic.Pointer[time.Time]
}

// Run stands for election until ctx ends, which is no error, or until the master ends by itself,
// which is a *master.ExitError. After a lost Lease it stands again, and so it does if the master has left its index.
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
	s.keeper.Close()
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
	s := &supervisor{Config: config, standby: standby.New(config.Command.AdminAddress), deadman: timer, keeper: new(noHandover)}
	if config.Handover != nil {
		s.keeper = handover.New(*config.Handover)
	}
	s.candidate = election.Candidate{
		Client: config.Client,
		Lease:  config.Lease,
		// Mooncake puts no brackets around an IPv6 address here.
		Identity: config.Address + ":" + config.Command.RPCPort,
		Observed: func(view election.View) {
			// A rollout counts on a standby that names the leader.
			if !s.keeper.Fit() {
				view = election.View{}
			}
			s.standby.SetLeader(view.Holder, view.Transitions)
		},
		Renewed: func(sent time.Time) {
			s.renewed.Store(&sent)
			timer.arm(sent.Add(deadmanDelay))
		},
		Record: s.keeper.Record(),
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
	if err := master.Preflight(ctx, s.Command); err != nil {
		return err
	}
	return s.keeper.Prepare(ctx, s.Command)
}

func (s *supervisor) term(ctx context.Context) error {
	s.keeper.AwaitPorts()
	if err := s.standby.Open(ctx); err != nil {
		return err
	}
	s.Log.Info("Standing by", "lease", s.Lease, "identity", s.candidate.Identity)
	err := s.campaign(ctx)
	s.deadman.disarm()
	s.standby.SetLeader("", 0)
	if errors.Is(err, errIndexLeft) {
		if err = nil; ctx.Err() == nil {
			// While the Lease names this replica, it wins the next term at once.
			return nil
		}
	}
	if err == nil && ctx.Err() == nil {
		// Releasing can wait on a silent API server, and the liveness probe must not.
		s.keeper.AwaitPorts()
		err = s.standby.Open(ctx)
	}
	if err := s.candidate.Release(ctx); err != nil {
		s.Log.Warn("Leaving the Lease to expire", "err", err)
	}
	return err
}

// campaign stands by, and then leads. When ctx ends, a leader may go on until it has a successor.
func (s *supervisor) campaign(ctx context.Context) error {
	campaign, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	defer context.AfterFunc(ctx, func() {
		s.keeper.Linger(campaign)
		end()
	})()

	waiting, cancel := context.WithCancel(ctx)
	var standby sync.WaitGroup
	standby.Go(func() { s.keeper.StandBy(waiting) })
	stopWaiting := func() {
		cancel()
		standby.Wait()
	}
	defer stopWaiting()
	return s.candidate.Term(campaign, func(term context.Context) error {
		stopWaiting()
		return s.lead(term)
	})
}

// lead returns only once the master is dead.
func (s *supervisor) lead(term context.Context) error {
	s.Log.Info("Won the Lease; starting the master")
	s.standby.Close()
	if err := s.Policy.Relink(); err != nil {
		return err
	}
	process, err := s.keeper.Start(term)
	if err != nil {
		if term.Err() != nil {
			return nil
		}
		return err
	}
	watching, stopWatching := context.WithCancel(term)
	defer stopWatching()
	select {
	case <-process.Exited():
		return s.bury(process, nil)
	case <-process.Hung(watching, s.Command.AdminAddress):
		return s.bury(process, master.ErrHung)
	case <-term.Done():
	}
	if errors.Is(context.Cause(term), election.ErrDeposed) {
		_, _ = s.keeper.Kill(process, nil)
	} else {
		s.keeper.Stop(process, s.renewed.Load().Add(election.RenewDeadline))
	}
	s.Log.Info("Killed the master", "cause", context.Cause(term))
	return nil
}

func (s *supervisor) bury(process *master.Process, cause *master.ExitError) error {
	exit, kept := s.keeper.Kill(process, cause)
	if kept {
		return errIndexLeft
	}
	return exit
}
