package ledger

import (
	"errors"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers/mooncake"
	"github.com/kvcache-operator/kvcache-operator/informers/store"
)

// world is all that the decisions about one backend rest on.
type world struct {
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

func (w *world) mode() mode {
	switch {
	case !w.backend.MultiTenancyEnabled(), w.external() && w.leaderLacksLedger():
		return ledgerOff
	case w.external() && !w.store.Quotas.Fresh():
		return ledgerUnknown
	default:
		return ledgerOn
	}
}

func (w *world) external() bool { return w.backend.Managed() == nil }

func (w *world) leaderLacksLedger() bool {
	return w.store.Quotas.Unsupported() || errors.Is(w.store.Quotas.Err, mooncake.ErrLedgerOff)
}

// listing returns the serving leader's ledger, and false if it cannot be read or is not in use.
func (w *world) listing() (map[string]mooncake.Quota, bool) {
	if w.backend == nil || w.mode() != ledgerOn || w.store.Leader == nil || !w.store.Quotas.Fresh() {
		return nil, false
	}
	return w.store.Quotas.Value, true
}

// present reports whether a leader has a tenant's quota or its keys. It has only the keys if it took over
// an index, and a policy file that was out of date.
func present(quota mooncake.Quota) bool { return quota.Registered || quota.UsedBytes > 0 }

// purgeable is false wherever remove_all could cost other tenants their keys.
func (w *world) purgeable() bool { return !w.external() && !w.disks }

// record is the backend's status.ledger, or what takes the place of a lost one. The tenants found
// then are kept, since their Bindings may be restored at any later time.
func (w *world) record() v1alpha1.LedgerStatus {
	record := recordOf(w.backend)
	if w.backend == nil || w.backend.Status.LedgerSaved {
		return record
	}
	if w.saved != nil {
		record = w.saved.Ledger
		record.Kept = slices.Concat(record.Kept, record.Tenants, slices.Collect(maps.Keys(w.saved.Owners)))
	}
	if w.adopting {
		record.Kept = slices.Concat(record.Kept, w.policyTenants)
	}
	return record
}

// owners returns a copy of the saved owners, without those whose keys are known to be gone.
func (w *world) owners() map[string]owner {
	owners := map[string]owner{}
	if w.saved != nil {
		maps.Copy(owners, w.saved.Owners)
	}
	if listing, listed := w.listing(); listed && w.purgeable() {
		maps.DeleteFunc(owners, func(tenant string, _ owner) bool { return !present(listing[tenant]) })
	}
	return owners
}

// onRecord reports whether a tenant's saved owner is this one, or need not be.
func (w *world) onRecord(tenant string, holder owner) bool {
	return w.unsaved || holder == "" || w.saved != nil && w.saved.Owners[tenant] == holder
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
