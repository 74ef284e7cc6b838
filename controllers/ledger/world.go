package ledger

import (
	"errors"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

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
	// users has each Binding's unfinished injected Pods.
	users          map[types.UID][]v1alpha1.Reference
	clientEndpoint string

	// polled is false until this process has first heard from the store.
	polled bool
	store  store.Snapshot
	// disks is true if the spec or any Pod has a disk tier. Only then is policyTenants, the
	// tenants of the present ConfigMap, filled in.
	disks         bool
	policyTenants []string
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

// purgeable is false wherever remove_all could cost other tenants their keys.
func (w *world) purgeable() bool { return !w.external() && !w.disks }

func (w *world) record() v1alpha1.LedgerStatus { return recordOf(w.backend) }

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
