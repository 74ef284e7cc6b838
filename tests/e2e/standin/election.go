package main

import (
	"context"
	"log"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

// Mooncake compiles these in.
const (
	leaseDuration   = 5 * time.Second
	renewDeadline   = 3 * time.Second
	retryPeriod     = time.Second
	warmUp          = 5 * time.Second
	pollPeriod      = 200 * time.Millisecond
	campaignTimeout = 2 * leaseDuration

	leaseError = "K8S_LEASE_OPERATION_ERROR"
)

// elect alternates between watching the Lease and campaigning. Like Mooncake, it starts an elector
// only once the Lease looks free, and that elector then waits out a stale holder all over again.
func elect(lease metav1.ObjectMeta, flags masterFlags, admin *admin) error {
	client := connect()
	for {
		lock := &resourcelock.LeaseLock{
			LeaseMeta: lease, Client: client, LockConfig: resourcelock.ResourceLockConfig{Identity: flags.identity()},
		}
		awaitVacancy(lock, admin)
		admin.setState(candidate)
		if err := campaign(lock, func(term context.Context) error { return lead(term, lock, flags, admin) }); err != nil {
			return err
		}
		admin.setState(standby)
	}
}

// connect never gives up: a master without credentials looks like a standby that knows no leader.
func connect() coordinationclient.LeasesGetter {
	for {
		config, err := rest.InClusterConfig()
		if err == nil {
			return coordinationclient.NewForConfigOrDie(config)
		}
		log.Printf("%s: %v", leaseError, err)
		time.Sleep(retryPeriod)
	}
}

func awaitVacancy(lock *resourcelock.LeaseLock, admin *admin) {
	for {
		holder, err := currentHolder(lock)
		admin.setLeader(holder)
		switch {
		case err != nil:
			log.Printf("%s: %v", leaseError, err)
			time.Sleep(retryPeriod)
		case holder == nil:
			return
		default:
			time.Sleep(pollPeriod)
		}
	}
}

// currentHolder is nil for a Lease that is missing, blank, or expired by this machine's clock.
func currentHolder(lock *resourcelock.LeaseLock) (*view, error) {
	ctx, cancel := context.WithTimeout(context.Background(), leaseDuration)
	defer cancel()
	lease, err := lock.Client.Leases(lock.LeaseMeta.Namespace).Get(ctx, lock.LeaseMeta.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	record := resourcelock.LeaseSpecToLeaderElectionRecord(&lease.Spec)
	if record.HolderIdentity == "" || time.Since(record.RenewTime.Time) > time.Duration(record.LeaseDurationSeconds)*time.Second {
		return nil, nil
	}
	return &view{address: record.HolderIdentity, version: record.LeaderTransitions}, nil
}

// campaign calls lead if it wins in time, with a context that ends with the term.
func campaign(lock resourcelock.Interface, lead func(context.Context) error) error {
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	won := make(chan context.Context, 1)
	go leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
		Lock: lock, LeaseDuration: leaseDuration, RenewDeadline: renewDeadline, RetryPeriod: retryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { won <- term },
			OnStoppedLeading: func() {},
		},
	})
	select {
	case term := <-won:
		return lead(term)
	case <-time.After(campaignTimeout):
		return nil
	}
}

func lead(term context.Context, lock *resourcelock.LeaseLock, flags masterFlags, admin *admin) error {
	own := &view{address: lock.Identity()}
	if holder, _ := currentHolder(lock); holder != nil {
		own.version = holder.version
	}
	admin.setLeader(own)
	admin.setState(warmingUp)
	select {
	case <-time.After(warmUp):
		return serve(term, flags, admin)
	case <-term.Done():
		return nil
	}
}
