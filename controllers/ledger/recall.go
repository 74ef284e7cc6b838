package ledger

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
)

// formerRecord is what format version 2 saved. Each tenant was its domain's bare name.
type formerRecord struct {
	Ledger *v1alpha1.LedgerStatus `json:"ledger,omitempty"`
	Owners map[string]owner       `json:"owners,omitempty"`
}

func (f formerRecord) migrated() savedRecord {
	record, lists := savedRecord{}.clone(), ptr.Deref(f.Ledger, v1alpha1.LedgerStatus{})
	for _, tenant := range slices.Concat(lists.Tenants, slices.Collect(maps.Keys(f.Owners))) {
		record.Tenants[tenant] = entry{Owner: f.Owners[tenant]}
	}
	for _, tenant := range lists.Kept {
		record.Tenants[tenant] = entry{f.Owners[tenant], kept}
	}
	for to, domains := range map[state][]v1alpha1.Domain{pending: lists.PendingRemovals, retired: lists.Retired} {
		for _, domain := range domains {
			// A retired domain that has an owner was being bound again.
			if tenant := domain.TenantID(); to == pending || f.Owners[tenant] == "" {
				record.Tenants[tenant] = entry{ownerFrom("", domain), to}
			}
		}
	}
	return record
}

// recall works out the record that a pass starts from. found reports that it comes from an earlier backend of the name.
func (o *observation) recall() (record savedRecord, found bool) {
	status, saved := &o.backend.Status, ptr.Deref(o.saved, savedRecord{})
	switch {
	case saved.Backend == o.backend.UID:
		record = saved.clone()
		record.followEdit(status)
	case status.LedgerSerial == 0 && (o.saved == nil || saved.Backend == "" && status.LedgerSaved):
		// Up to format version 2 the status came first.
		record = formerRecord{status.Ledger, saved.Owners}.migrated()
	case o.saved == nil, saved.Store != storeOf(o.backend):
		record = savedRecord{}.clone()
	case saved.Backend == "":
		record, found = saved.migrated(), true
	default:
		record, found = saved.clone(), true
	}
	record.Backend, record.Store, record.Serial, found = o.backend.UID, storeOf(o.backend), saved.Serial, found || o.adopting
	o.addUnknown(record)
	for tenant, e := range record.Tenants {
		// The Bindings of a restored backend may return at any later time.
		if found && e.State == held && tenants.WellFormed(tenant) {
			record.Tenants[tenant] = entry{e.Owner, kept}
		}
	}
	// What a store without the ledger wrote to disk belongs to the tenant default.
	if _, known := record.Tenants[v1alpha1.DefaultDomainName]; !known && record.Sole != "" && o.disks && o.mode() == ledgerOn {
		record.Tenants[v1alpha1.DefaultDomainName] = entry{record.Sole, retired}
	}
	return record, found
}

// followEdit takes over what an administrator has changed in status.ledger. A status that shows another state of
// the record asks for nothing.
func (r savedRecord) followEdit(status *v1alpha1.BackendStatus) {
	if status.LedgerSerial != r.Serial {
		return
	}
	edited := ptr.Deref(status.Ledger, v1alpha1.LedgerStatus{})
	waiting, stays, known := sets.New(edited.Kept...), sets.New(edited.Retired...), sets.New[string]()
	for tenant, e := range r.Tenants {
		switch domain := tenants.Domain(tenant); {
		case e.State == kept && !waiting.Has(domain):
			r.Tenants[tenant] = entry{Owner: e.Owner}
		case e.State == kept:
			known.Insert(domain)
		case e.State == retired && !stays.Has(e.Owner.domain(domain)):
			delete(r.Tenants, tenant)
		}
	}
	for domain := range waiting.Difference(known) {
		if r.Tenants[domain].Owner == "" && r.Store == "" && tenants.WellFormed(domain) {
			r.Tenants[domain] = entry{State: kept}
		}
	}
}

// addUnknown puts a managed store's other tenants on record, without an owner.
func (o *observation) addUnknown(record savedRecord) {
	const longest, most = 96, 2 * v1alpha1.MaxBindingsPerBackend
	var unknown []string
	listing, listed := o.listing()
	for tenant, quota := range listing {
		if _, known := record.Tenants[tenant]; !known && present(quota) && !o.external() {
			unknown = append(unknown, tenant)
		}
	}
	if o.adopting || o.saved == nil || o.disks && !listed {
		unknown = append(unknown, o.policyTenants...)
	}
	slices.Sort(unknown)
	for _, tenant := range unknown {
		if _, known := record.Tenants[tenant]; !known && len(tenant) <= longest && len(record.Tenants) < most {
			record.Tenants[tenant] = entry{}
		}
	}
}

// formerTenant returns the tenant that a Binding had though the record does not say so, or "". Its status or its Pods tell.
func (o *observation) formerTenant(c *claim) string {
	shown, candidates := tenants.Shown(c.binding), c.told
	if shown != "" && tenants.Guessable(shown) {
		candidates = []string{shown}
	} else if shown != "" {
		candidates = slices.Concat(c.told, slices.Collect(maps.Keys(o.ledger.Tenants)), slices.Collect(maps.Keys(o.store.Quotas.Value)))
	}
	for _, tenant := range candidates {
		// Anyone can write a bare name on a Pod.
		proven := shown == "" && !tenants.Guessable(tenant) || tenants.Public(tenant) == shown
		if e := o.ledger.Tenants[tenant]; proven && e.Owner == "" && !e.released() && tenants.WellFormed(tenant) && tenants.Domain(tenant) == c.name() {
			return tenant
		}
	}
	// A store of format version 2 or earlier was adopted without its record.
	if e, known := o.ledger.Tenants[c.name()]; known && e == (entry{State: kept}) {
		return c.name()
	}
	return ""
}
