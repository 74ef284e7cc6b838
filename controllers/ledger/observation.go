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
	// namespaces has the labels of the Bindings' namespaces, for the pools that select by them.
	namespaces map[string]map[string]string
	// users has each Binding's unfinished injected Pods.
	users map[types.UID][]v1alpha1.Reference
	// usersChange has the times at which one of those is given up on.
	usersChange    []time.Time
	clientEndpoint string

	// restarts has, for each Binding that has some, the Pods whose injected settings have gone stale.
	restarts map[types.UID]engine.Restarts
	running  running.Store
	// polled is false until this process has first heard from the store.
	polled bool
	store  store.Snapshot
	// disks is true if the spec or anything that runs has a disk tier.
	disks bool
	// adopting is true while the policy ConfigMap is still an earlier backend's.
	adopting bool
	// policyTenants are that ConfigMap's. They are filled in only if disks or adopting is true.
	policyTenants []string

	// saved is the record as it was last saved, or nil. ledger is what recall makes of it.
	saved  *savedRecord
	ledger savedRecord
	// found is true until what was found of an earlier backend is on record as this one's.
	found bool
	// overdue has the tenants that have been unexplained for too long.
	overdue sets.Set[string]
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

func (o *observation) record() v1alpha1.LedgerStatus { return o.ledger.Ledger }

// owners returns a copy of the saved owners, without those whose keys are known to be gone.
func (o *observation) owners() map[string]owner {
	owners := map[string]owner{}
	maps.Copy(owners, o.ledger.Owners)
	if listing, listed := o.listing(); listed && o.purgeable() {
		maps.DeleteFunc(owners, func(tenant string, _ owner) bool { return !present(listing[tenant]) })
	}
	return owners
}

// onRecord reports whether a tenant's saved owner is this one, or need not be.
func (o *observation) onRecord(tenant string, holder owner) bool {
	return holder == "" || o.saved != nil && o.saved.Owners[tenant] == holder
}

func recordOf(backend *v1alpha1.KVCacheBackend) v1alpha1.LedgerStatus {
	if backend == nil || backend.Status.Ledger == nil {
		return v1alpha1.LedgerStatus{}
	}
	return *backend.Status.Ledger
}

func finalized(object metav1.Object) bool {
	return slices.Contains(object.GetFinalizers(), v1alpha1.Finalizer)
}

func deleting(object metav1.Object) bool { return object.GetDeletionTimestamp() != nil }

func (o *observation) hasStrays() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(o.restarts)), func(r engine.Restarts) bool { return r.Tenantless })
}
