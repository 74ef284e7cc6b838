package election

import (
	"context"
	"errors"
	"strconv"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

var errHolderMayLive = errors.New("the Lease is missing, but its holder may still serve: waiting one lease duration")

// lock is client-go's Lease lock with the guarantees that fencing needs. One lock serves one term,
// and only the elector's goroutine calls it.
type lock struct {
	resourcelock.Interface
	candidate Candidate
	endTerm   context.CancelCauseFunc
	// length is how long a term outlives the sending of a renewal.
	length time.Duration

	// fence ends the term. It is nil until the Lease is won.
	fence        *time.Timer
	lastSent     time.Time
	missingSince time.Time
	transitions  int
}

func newLock(c Candidate, endTerm context.CancelCauseFunc) *lock {
	client, length := c.Client, RenewDeadline
	if c.Record != nil {
		client, length = c.Record.Begin(client.Leases(c.Lease.Namespace)), RenewDeadline-fenceTime
	}
	return &lock{
		Interface: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: c.Lease.Namespace, Name: c.Lease.Name},
			Client:     client,
			LockConfig: resourcelock.ResourceLockConfig{Identity: c.Identity},
		},
		candidate:   c,
		endTerm:     endTerm,
		length:      length,
		transitions: -1,
	}
}

func (l *lock) leading() bool { return l.fence != nil }

func (l *lock) stop() {
	if l.leading() {
		l.fence.Stop()
	}
}

// Get ends the term as soon as another holder shows; client-go would lead on until its deadline.
func (l *lock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	record, raw, err := l.Interface.Get(ctx)
	if missing := apierrors.IsNotFound(err); !missing {
		l.missingSince = time.Time{}
	} else if l.missingSince.IsZero() {
		l.missingSince = time.Now()
	}
	if err != nil {
		l.candidate.Observed(View{})
		return nil, nil, err
	}
	l.observe(*record)
	if l.leading() && record.HolderIdentity != "" && record.HolderIdentity != l.Identity() {
		l.endTerm(ErrDeposed)
	}
	// The elector restarts its wait when raw changes, but raw has whole seconds only.
	return record, strconv.AppendInt(raw, record.RenewTime.UnixMicro(), 10), nil
}

// Create lets a leader put a deleted Lease back at once, and makes a standby wait until any leader
// must have stopped.
func (l *lock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if !l.leading() && time.Since(l.missingSince) <= LeaseDuration {
		return errHolderMayLive
	}
	return l.claim(ctx, record, l.Interface.Create)
}

// Update spaces renewals by renewPeriod. The elector has one period for polling and for renewing,
// and quick takeovers need a short one.
func (l *lock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	select {
	case <-time.After(time.Until(l.lastSent.Add(renewPeriod))):
		return l.claim(ctx, record, l.Interface.Update)
	case <-ctx.Done():
		return ctx.Err()
	}
}

// claim counts the term from when the write was sent. client-go counts from the answer, and a late
// answer would let the term outlast the Lease.
func (l *lock) claim(ctx context.Context, record resourcelock.LeaderElectionRecord,
	write func(context.Context, resourcelock.LeaderElectionRecord) error,
) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	sent := time.Now()
	record.RenewTime = metav1.NewTime(sent)
	// Each term has a new master, so it counts even if the Lease still names this replica, or is made anew.
	record.LeaderTransitions = l.transitions
	if !l.leading() {
		record.LeaderTransitions++
	}
	if err := write(ctx, record); err != nil {
		return err
	}
	l.stop()
	l.fence = time.AfterFunc(time.Until(sent.Add(l.length)), func() { l.endTerm(ErrNotRenewed) })
	l.lastSent = sent
	l.candidate.Renewed(sent)
	l.observe(record)
	return nil
}

func (l *lock) observe(record resourcelock.LeaderElectionRecord) {
	l.transitions = record.LeaderTransitions
	l.candidate.Observed(View{Holder: record.HolderIdentity, Transitions: record.LeaderTransitions})
}
