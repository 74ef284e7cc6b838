package ledger

import (
	"errors"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kvcache-operator/kvcache-operator/controllers/store"
	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/engine"
	"github.com/kvcache-operator/kvcache-operator/render/running"
)

// observation is all that the decisions about one backend rest on.
type observation struct {
	now time.Time
	// backend is nil if it does not exist or is being torn down.
	backend  *v1alpha1.KVCacheBackend
	pools    []*v1alpha1.KVCachePool
	bindings []*v1alpha1.KVCachePoolBinding
	// labelsOf returns a namespace's labels.
	labelsOf func(namespace string) map[string]string
	engines  map[types.UID]engines
	// usersChange has the times at which one of those is given up on.
	usersChange    []time.Time
	clientEndpoint string

	running running.Store
	// polled is false until this process has first heard from the store.
	polled bool
	store  store.Snapshot
	// disks is true if the spec or anything that runs has a disk tier.
	disks bool
	// adopting is true while the policy ConfigMap is still an earlier backend's.
	adopting bool
	// policyTenants are that ConfigMap's. They are filled in only if disks or adopting is true, or there is no record.
	policyTenants []string

	// saved is the record as it was last saved, or nil. ledger is what recall makes of it.
	saved  *savedRecord
	ledger savedRecord
	// found is true until what was found of an earlier backend is on record as this one's.
	found bool
	// overdue has the tenants that have been unexplained for too long.
	overdue sets.Set[string]
	// isShown reports whether a Binding whose pool is away has a tenant.
	isShown func(tenant string) bool
	// renewals has those that a flush is to replace.
	renewals sets.Set[string]
	// awaitedSince is when a Binding began to wait for one key space to empty, or zero.
	awaitedSince time.Time
}

// engines are the unfinished injected Pods that name one Binding.
type engines struct {
	// users are those that may. shutOut are the others that were told its tenant.
	users, shutOut []v1alpha1.Reference
	// told has the tenants that the users were given.
	told []string
	// restarts has the users whose injected settings have gone stale.
	restarts engine.Restarts
}

// mode says whether a store keeps tenants apart.
type mode int

const (
	ledgerOn mode = iota
	ledgerOff
	// ledgerUnknown is an external store that does not answer.
	ledgerUnknown
)

func (o *observation) mode() mode {
	switch {
	case !o.running.HasLedger(o.backend), o.external() && o.leaderLacksLedger():
		return ledgerOff
	case o.external() && !o.store.Quotas.Fresh():
		return ledgerUnknown
	default:
		return ledgerOn
	}
}

// oneKeySpace reports whether the store takes a single Binding.
func (o *observation) oneKeySpace() bool {
	return o.mode() == ledgerOff || o.running.OneKeySpace(o.backend)
}

func (o *observation) external() bool { return o.backend.Managed() == nil }

func (o *observation) leaderLacksLedger() bool {
	return o.store.Quotas.Unsupported() || errors.Is(o.store.Quotas.Err, mooncake.ErrLedgerOff)
}

// listing returns the serving leader's ledger, and false if it cannot be read or is not in use.
func (o *observation) listing() (map[string]mooncake.Quota, bool) {
	if o.backend == nil || o.mode() != ledgerOn || o.store.Leader == nil || !o.store.Quotas.Fresh() {
		return nil, false
	}
	return o.store.Quotas.Value, true
}

// present reports whether a leader has a tenant's quota or its keys. It has only the keys if it took over
// an index, and a policy file that was out of date.
func present(quota mooncake.Quota) bool { return quota.Registered || quota.UsedBytes > 0 }

// purgeable reports whether a tenant's keys may be deleted. They may not wherever remove_all could cost other tenants theirs.
func (o *observation) purgeable() bool { return !o.external() && !o.disks }

// diskKeysReturnWithin bounds how long a new leader takes to learn of the keys on disk.
const diskKeysReturnWithin = time.Minute

// diskKeysKnown is false while a leader could take a tenant for empty because the members have
// yet to tell it what their disks hold.
func (o *observation) diskKeysKnown() bool {
	groups := o.backend.Status.Groups
	allMounted := len(groups) > 0 && !slices.ContainsFunc(groups, func(g v1alpha1.GroupStatus) bool { return g.Desired == 0 || g.Mounted < g.Desired })
	return !o.disks || o.now.Sub(o.store.Leader.Since) >= diskKeysReturnWithin && o.store.Segments.Fresh() && allMounted
}

// emptied reports whether the store has been seen without a key since a Binding began to wait for that.
func (o *observation) emptied() bool {
	capacity := o.store.Capacity
	return !o.awaitedSince.IsZero() && o.store.Leader != nil && capacity.Fresh() && capacity.At.After(o.awaitedSince) && capacity.Value.Keys == 0 && o.diskKeysKnown()
}

func finalized(object metav1.Object) bool {
	return slices.Contains(object.GetFinalizers(), v1alpha1.Finalizer)
}

func deleting(object metav1.Object) bool { return object.GetDeletionTimestamp() != nil }

func (o *observation) hasStrays() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(o.engines)), func(e engines) bool { return e.restarts.Tenantless })
}
