package ledger

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// recall works out the ledger that a pass starts from. found reports that it comes from an earlier backend of the name.
func (o *observation) recall() (ledger savedRecord, found bool) {
	if o.backend == nil {
		return savedRecord{}, false
	}
	status, saved := &o.backend.Status, o.saved
	switch {
	case saved != nil && saved.Backend == o.backend.UID:
		return withoutWithdrawn(*saved, status), false
	case saved != nil && saved.Backend == "" && status.LedgerSaved:
		// In format version 2 the status came first.
		return o.rebuilt(saved.Owners), false
	case saved != nil && saved.Store == storeOf(o.backend):
		// The Bindings of a restored backend may return at any later time.
		ledger = *saved
		ledger.Ledger.Kept = slices.Concat(ledger.Ledger.Kept, ledger.Ledger.Tenants, slices.Collect(maps.Keys(saved.Owners)))
		found = true
	default:
		ledger = o.rebuilt(nil)
	}
	if o.adopting {
		ledger.Ledger.Kept = slices.Concat(ledger.Ledger.Kept, o.policyTenants)
	}
	return ledger, found || o.adopting
}

// withoutWithdrawn leaves out the domains that an administrator has taken off status.ledger. A status that
// shows another state of the record asks for nothing.
func withoutWithdrawn(record savedRecord, status *v1alpha1.BackendStatus) savedRecord {
	shown, ledger := ptr.Deref(status.Ledger, v1alpha1.LedgerStatus{}), &record.Ledger
	if status.LedgerSerial != record.Serial || slices.Equal(shown.Kept, ledger.Kept) && slices.Equal(shown.Retired, ledger.Retired) {
		return record
	}
	kept, retired := sets.New(shown.Kept...), byName(shown.Retired)
	ledger.Kept = slices.DeleteFunc(slices.Clone(ledger.Kept), func(tenant string) bool { return !kept.Has(tenant) })
	ledger.Retired = slices.DeleteFunc(slices.Clone(ledger.Retired), func(domain v1alpha1.Domain) bool { return retired[domain.Name].Name == "" })
	return record
}

// rebuilt makes a record from what the statuses show, where the ConfigMap is missing, damaged or of an earlier format.
func (o *observation) rebuilt(owners map[string]owner) savedRecord {
	record := savedRecord{Ledger: recordOf(o.backend), Owners: map[string]owner{}}
	maps.Copy(record.Owners, owners)
	for _, binding := range o.bindings {
		if shownAsHolder(&binding.Status) {
			record.Owners[binding.Spec.Domain.TenantID()] = ownerOf(binding)
		}
	}
	return record
}

func shownAsHolder(status *v1alpha1.BindingStatus) bool {
	if status.Claim != "" {
		return status.Claim == v1alpha1.ClaimHeld
	}
	//nolint:forbidigo // Format versions 1 and 2 stored the claim nowhere else.
	return meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionDomainExclusive)
}
