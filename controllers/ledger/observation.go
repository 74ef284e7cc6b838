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

	// polled is false until this process has first heard from the store.
	polled bool
	store  store.Snapshot
	// disks is true if the spec or any Pod has a disk tier.
	disks bool
	// adopting is true while the policy ConfigMap is still an earlier backend's.
	adopting bool
	// policyTenants are that ConfigMap's. They are filled in only if disks or adopting is true.
	policyTenants []string

	// saved is nil if the backend has no record outside its status.
	saved *savedRecord
	// unsaved is true if the record cannot be written, so that nothing should wait for it.
	unsaved bool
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
	case !o.backend.MultiTenancyEnabled(), o.external() && o.leaderLacksLedger():
		return ledgerOff
	case o.external() && !o.store.Quotas.Fresh():
		return ledgerUnknown
	default:
		return ledgerOn
	}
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

// record is the backend's status.ledger, or what takes the place of a lost one. The tenants found
// then are kept, since their Bindings may be restored at any later time.
func (o *observation) record() v1alpha1.LedgerStatus {
	record := recordOf(o.backend)
	if o.backend == nil || o.backend.Status.LedgerSaved {
		return record
	}
	if o.saved != nil {
		record = o.saved.Ledger
		record.Kept = slices.Concat(record.Kept, record.Tenants, slices.Collect(maps.Keys(o.saved.Owners)))
	}
	if o.adopting {
		record.Kept = slices.Concat(record.Kept, o.policyTenants)
	}
	return record
}

// owners returns a copy of the saved owners, without those whose keys are known to be gone.
func (o *observation) owners() map[string]owner {
	owners := map[string]owner{}
	if o.saved != nil {
		maps.Copy(owners, o.saved.Owners)
	}
	if listing, listed := o.listing(); listed && o.purgeable() {
		maps.DeleteFunc(owners, func(tenant string, _ owner) bool { return !present(listing[tenant]) })
	}
	return owners
}

// onRecord reports whether a tenant's saved owner is this one, or need not be.
func (o *observation) onRecord(tenant string, holder owner) bool {
	return o.unsaved || holder == "" || o.saved != nil && o.saved.Owners[tenant] == holder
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
