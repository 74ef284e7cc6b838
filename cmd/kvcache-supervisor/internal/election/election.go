// Package election holds a Lease on behalf of a master that knows nothing about it.
package election

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
)

const (
	// LeaseDuration is how long a standby waits, after the last renewal that it saw, before it takes over.
	LeaseDuration = 10 * time.Second
	// RenewDeadline is how long a term outlives the sending of its last successful renewal. It covers
	// renewPeriod plus a stall of the API server; the rest of LeaseDuration is the time to kill the master.
	RenewDeadline = 8 * time.Second
	// fenceTime is what a master may need to start its last snapshot.
	fenceTime = 1500 * time.Millisecond

	renewPeriod    = time.Second
	retryPeriod    = 250 * time.Millisecond
	requestTimeout = 3 * time.Second
)

// The causes with which a term's context ends when the Lease is lost.
var (
	ErrNotRenewed = errors.New("the Lease could not be renewed in time")
	ErrDeposed    = errors.New("another replica holds the Lease")
)

// View is the Lease as last seen. Holder is empty if nobody holds it or it could not be read.
type View struct {
	Holder      string
	Transitions int
}

// Candidate is one replica's part in the election.
type Candidate struct {
	Client   coordinationclient.LeasesGetter
	Lease    types.NamespacedName
	Identity string
	// Observed is called after each look at the Lease.
	Observed func(View)
	// Renewed is called with the time at which each successful claim was sent.
	Renewed func(sent time.Time)
	// Record, if set, gives each term an ID. Such a term ends fenceTime early if it cannot be renewed.
	Record *Record
}

// Term waits to win the Lease, and then calls lead with a context that ends when the Lease is lost.
// It returns lead's result, or nil if ctx ends first. The Lease is left as it is: see Release.
func (c Candidate) Term(ctx context.Context, lead func(context.Context) error) error {
	ctx, end := context.WithCancelCause(ctx)
	defer end(nil)
	lock := newLock(c, end)
	defer lock.stop()

	won := make(chan struct{})
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:          lock,
		LeaseDuration: LeaseDuration,
		RenewDeadline: RenewDeadline,
		RetryPeriod:   retryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(context.Context) { close(won) },
			OnStoppedLeading: func() { end(ErrNotRenewed) },
		},
	})
	if err != nil {
		return fmt.Errorf("setting up the election: %w", err)
	}
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		elector.Run(ctx)
	}()

	select {
	case <-won:
		if ctx.Err() == nil {
			err = lead(ctx)
		}
	case <-ctx.Done():
	}
	end(nil)
	<-stopped
	return err
}

// Release gives the Lease up if it still names this candidate. Call it only once nothing serves
// under the last term: a standby starts its master the moment it sees the Lease free.
func (c Candidate) Release(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	leases := c.Client.Leases(c.Lease.Namespace)
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		lease, err := leases.Get(ctx, c.Lease.Name, metav1.GetOptions{})
		if err != nil || ptr.Deref(lease.Spec.HolderIdentity, "") != c.Identity {
			return err
		}
		if lease.Spec.HolderIdentity = ptr.To(""); c.Record != nil {
			c.Record.markOffer(lease)
		}
		_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
		return err
	})
	if err != nil && !apierrors.IsNotFound(err) {
		return fmt.Errorf("releasing Lease %s: %w", c.Lease, err)
	}
	return nil
}
