package ledger

import (
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
)

// DefaultUnexplainedFor is how long a tenant without a Binding is left alone, in case that is being restored.
const DefaultUnexplainedFor = 10 * time.Minute

// revision is the record as it should be saved next. Nothing is done to the store for its sake until it has been.
type revision struct {
	savedRecord
	observation *observation
	// released counts the tenants that are on record as such.
	released int
	// releases is true if it gives up one that the saved record does not.
	releases bool
	// unexplained are those that are held, and by no Binding.
	unexplained []string
	serials     sets.Set[string]
}

// revise gives each holder a tenant, and releases those that are given up.
func revise(o *observation, claims []claim) *revision {
	r := &revision{savedRecord: o.ledger.clone(), observation: o}
	for _, e := range r.Tenants {
		if e.released() {
			r.released++
		}
	}
	claimed := make(sets.Set[string], len(claims))
	for i := range claims {
		if c := &claims[i]; c.state == holds {
			r.follow(c)
			claimed.Insert(c.tenant, c.wants)
		}
	}
	for _, tenant := range slices.Sorted(maps.Keys(o.ledger.Tenants)) {
		if !claimed.Has(tenant) {
			r.settle(tenant)
		}
	}
	if o.mode() == ledgerOn && !o.oneKeySpace() {
		r.Sole = ""
	}
	return r
}

func (r *revision) follow(c *claim) {
	o, holder := r.observation, c.binding.Namespace+"/"+c.binding.Name
	if c.live() && o.oneKeySpace() {
		r.Sole = c.owner
	}
	cause := v1alpha1.ReleaseFlushed
	if c.exposed {
		cause = v1alpha1.ReleaseUnshared
	}
	if c.tenant != "" {
		r.Tenants[c.tenant] = entry{Owner: c.owner}
	}
	switch {
	case c.leaving():
		c.unrecorded = c.tenant != "" && !r.release(c.tenant, holder, v1alpha1.ReleaseDeleted)
	case !c.live() || o.mode() != ledgerOn:
	case c.wants != "":
		r.Tenants[c.wants] = entry{Owner: c.owner}
	case c.tenant == "", (c.exposed || o.renewals.Has(c.tenant)) && r.release(c.tenant, holder, cause):
		r.Tenants[r.newTenant(c.name())] = entry{Owner: c.owner}
	}
}

// newTenant returns one whose public part no other has.
func (r *revision) newTenant(domain string) string {
	if r.serials == nil {
		r.serials = sets.New[string]()
		for tenant := range r.Tenants {
			r.serials.Insert(tenants.Public(tenant))
		}
	}
	for {
		tenant := tenants.New(domain)
		if !r.serials.Has(tenants.Public(tenant)) {
			return tenant
		}
	}
}

// settle moves on a tenant that no Binding holds.
func (r *revision) settle(tenant string) {
	o, e := r.observation, r.Tenants[tenant]
	listing, listed := o.listing()
	absent := listed && !present(listing[tenant]) || !o.running.HasLedger(o.backend) && !o.disks
	switch {
	case e.State == kept, e.State == retired:
	case e.released() && e.Owner != "" && !o.purgeable():
		r.Tenants[tenant] = entry{e.Owner, retired}
	case absent && (e.released() || e.Owner == "" && !o.external()):
		delete(r.Tenants, tenant)
		if release := r.releaseOf(tenant); release != nil && release.GoneAt == nil {
			release.GoneAt = new(metav1.NewTime(o.now).Rfc3339Copy())
		}
	case e.State == held && !o.isShown(tenant):
		if r.unexplained = append(r.unexplained, tenant); o.overdue.Has(tenant) {
			r.release(tenant, "", v1alpha1.ReleaseVanished)
		}
	}
}

// release returns false if the record is full.
func (r *revision) release(tenant, holder string, cause v1alpha1.ReleaseCause) bool {
	if r.released >= v1alpha1.MaxBindingsPerBackend {
		return false
	}
	o, e := r.observation, entry{r.Tenants[tenant].Owner, pending}
	// One without an owner is dropped once the leader finds it empty.
	if o.external() || e.Owner != "" && !o.purgeable() {
		e.State = retired
	}
	r.Tenants[tenant], r.released, r.releases = e, r.released+1, true
	release := v1alpha1.Release{Tenant: tenants.Public(tenant), Binding: holder, Cause: cause, Time: metav1.NewTime(o.now).Rfc3339Copy()}
	listing, listed := o.listing()
	if listed {
		release.Size = new(v1alpha1.Size(listing[tenant].UsedBytes))
	}
	if tenants.WellFormed(tenant) && (e.Owner != "" || listing[tenant].UsedBytes > 0) {
		r.Releases = append(r.Releases[max(len(r.Releases)+1-v1alpha1.MaxReleases, 0):], release)
	}
	return true
}

// releaseOf returns a tenant's latest entry in the history, or nil.
func (r *savedRecord) releaseOf(tenant string) *v1alpha1.Release {
	public := tenants.Public(tenant)
	for i, release := range slices.Backward(r.Releases) {
		if release.Tenant == public {
			return &r.Releases[i]
		}
	}
	return nil
}

// countPurges takes note of how many keys have just been removed from each tenant.
func (r *revision) countPurges(removed map[string]int64) {
	for tenant, keys := range removed {
		if release := r.releaseOf(tenant); release != nil {
			release.RemovedKeys += keys
		}
		if e := r.Tenants[tenant]; e.State == pending {
			r.Tenants[tenant] = entry{e.Owner, purged}
		}
	}
}
