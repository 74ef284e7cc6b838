package ledger

import (
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/status"
	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/engine"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
)

// bindingStatus describes one Binding. No message holds a usage or a grant, which change far more often than a verdict.
func bindingStatus(o *observation, c *claim, failed faults) v1alpha1.BindingStatus {
	result := v1alpha1.BindingStatus{
		Claim: c.shown(o), UsedBy: c.users[:min(len(c.users), v1alpha1.MaxUsedBy)],
	}
	// Under Fair this is carried over while usage is unknown, so it must never be a ceiling that was not granted.
	if !o.fair() || c.share.Grant > 0 {
		result.RequestedQuota = new(v1alpha1.Size(c.request()))
	}
	exclusive := domainExclusive(o, c)
	observed := deriveCondition(metav1.ConditionUnknown, v1alpha1.ConditionQuotaObserved, exclusive)
	if isTrue(exclusive) {
		observed = quotaObserved(o, c, failed)
	}
	granted := deriveCondition(metav1.ConditionFalse, v1alpha1.ConditionQuotaGranted, observed)
	saturated := deriveCondition(metav1.ConditionUnknown, v1alpha1.ConditionQuotaSaturated, observed)

	listing, _ := o.listing()
	if quota := listing[c.tenant]; quota.Registered && isTrue(exclusive) {
		result.EffectiveQuota, result.EffectiveQuotaText = new(v1alpha1.Size(quota.EffectiveBytes)), v1alpha1.SizeText(quota.EffectiveBytes)
		result.Usage, result.UsageText = new(v1alpha1.Size(quota.UsedBytes)), v1alpha1.SizeText(quota.UsedBytes)
		result.OverQuota = new(quota.OverQuota)
		saturated = quotaSaturated(quota, o.store.Pressed[c.tenant], o.store.Capacity.Value.EvictsEarly)
		if isTrue(observed) {
			granted = quotaGranted(o, c, quota)
		}
	}
	verdict := granted
	if observed.Reason == reasonNotEnforced {
		if verdict = capacityAllocatable(o); isTrue(verdict) {
			verdict = deriveCondition(metav1.ConditionTrue, v1alpha1.ConditionReady, observed)
		}
	}
	conditions := []metav1.Condition{exclusive, observed, granted, saturated}
	if c.binding.Spec.Quota.Guaranteed != nil && isTrue(exclusive) {
		conditions = append(conditions, quotaGuaranteed(o, c))
	}
	if c.pool != nil && c.pool.Spec.AllowedNamespaces != nil {
		conditions = append(conditions, namespaceAllowed(c))
	}
	switch result.Claim {
	case v1alpha1.ClaimHeld:
		result.Tenant, result.Reach, result.SharedWith, result.FormerlySharedWith = tenants.Public(c.tenant), c.reach(o), c.sharers, c.former
		conditions = append(conditions, c.safety(o)...)
	case "":
		// Who was told which tenant must outlast a pool or a backend that is away.
		last := &c.binding.Status
		result.Tenant, result.SharedWith, result.FormerlySharedWith = tenants.Shown(c.binding), last.SharedWith, last.FormerlySharedWith
	}
	if restarts := c.restarts; restarts.Needed() {
		current := enginesCurrent(restarts)
		if conditions = append(conditions, current); restarts.CutOff && isTrue(verdict) {
			verdict = current
		}
	}
	result.CommonStatus = summary(o, c.binding, verdict, bindingReleasable(c), conditions...)
	return result
}

// shown is the claim as the status gives it.
func (c *claim) shown(o *observation) v1alpha1.Claim {
	switch {
	case c.state == unplaced, c.state == holds && !c.onRecord(o):
		return ""
	case c.state == holds:
		return v1alpha1.ClaimHeld
	}
	return v1alpha1.ClaimRefused
}

// onRecord reports whether a holder's tenant has been saved as its own, or the one key space has.
func (c *claim) onRecord(o *observation) bool {
	if o.saved == nil {
		return false
	}
	return o.saved.Tenants[c.tenant].Owner == c.owner || o.mode() != ledgerOn && o.saved.Sole == c.owner
}

func enginesCurrent(restarts engine.Restarts) metav1.Condition {
	effect := "They work, but not as new Pods do"
	if restarts.CutOff {
		effect = "They run without the cache"
	}
	return status.False(v1alpha1.ConditionEnginesCurrent, reasonRestartNeeded, fmt.Sprintf(
		"The %s changed after these Pods were injected: %s. %s until they are replaced.", restarts.Settings(), restarts.Pods(), effect))
}

func domainExclusive(o *observation, c *claim) metav1.Condition {
	const kind = v1alpha1.ConditionDomainExclusive
	switch {
	case c.state == unplaced, c.reason == v1alpha1.ReasonWaitingForLeader:
		return status.Unknown(kind, c.reason, c.message)
	case c.state == denied:
		return status.False(kind, c.reason, c.message)
	case !c.onRecord(o):
		return status.Unknown(kind, reasonQuotaPending, "The domain is being put on record.")
	}
	return status.True(kind, reasonExclusive, "This Binding holds its domain.")
}

func quotaObserved(o *observation, c *claim, failed faults) metav1.Condition {
	const kind = v1alpha1.ConditionQuotaObserved
	listing, listed := o.listing()
	switch quota := listing[c.tenant]; {
	case !listed:
		return deriveCondition(metav1.ConditionFalse, kind, ledgerAvailable(o))
	// A share moves with demand, and the Binding stays Ready meanwhile.
	case quota.Registered && (quota.RequestedBytes == c.request() || o.fair() && quota.RequestedBytes <= c.ceiling()):
		return status.True(kind, reasonObserved, "The leader lists the requested quota.")
	case failed.store != nil:
		return refused(o, kind, failed.store)
	default:
		return status.False(kind, reasonQuotaPending, "The quota is on its way to the leader.")
	}
}

func quotaGranted(o *observation, c *claim, quota mooncake.Quota) metav1.Condition {
	const kind = v1alpha1.ConditionQuotaGranted
	switch {
	case quota.EffectiveBytes == 0:
		return status.False(kind, reasonZeroGrant, fmt.Sprintf(
			"KVCacheBackend %q grants nothing, so every write fails. Usually no member has mounted memory; its administrator can read its MembersMounted condition.",
			o.backend.Name))
	case o.fair() && quota.EffectiveBytes < c.ceiling():
		return status.True(kind, reasonFairShare, "The grant is this domain's fair share, and follows its demand up to the ceiling. See effectiveQuota.")
	case quota.EffectiveBytes < quota.RequestedBytes:
		return status.True(kind, reasonProportional, fmt.Sprintf(
			"The ceilings on KVCacheBackend %q exceed its memory, so each is cut in proportion; see effectiveQuota. Its administrator can add memory, or set quotaPolicy to Fair.",
			o.backend.Name))
	case c.capped():
		return status.True(kind, reasonCappedByPool, fmt.Sprintf(
			"The ceiling is above the total of KVCachePool %q, so that is granted. Lower the ceiling, or ask the pool's administrator for a larger total.", c.pool.Name))
	default:
		return status.True(kind, reasonGranted, "The whole ceiling is granted.")
	}
}

// quotaSaturated does not go by usage alone: with large values, a tenant evicts well short of its grant.
func quotaSaturated(quota mooncake.Quota, pressed, evictsOldest bool) metav1.Condition {
	const kind = v1alpha1.ConditionQuotaSaturated
	if grant := quota.EffectiveBytes; grant > 0 && (pressed || quota.UsedBytes >= grant-grant/20) {
		evicted := "its older blocks. "
		if !evictsOldest {
			evicted = "blocks of any age, which can cost two thirds of its hits. From 0.3.14 Mooncake evicts the oldest. "
		}
		return status.True(kind, reasonAtGrant,
			"The domain is at its grant, so new writes evict "+evicted+"To keep more, raise quota.ceiling if the grant has reached it, and otherwise ask the backend's administrator for more memory. "+unfinishedWrites)
	}
	return status.False(kind, reasonBelowGrant, "The quota is evicting nothing.")
}

func bindingReleasable(c *claim) metav1.Condition {
	switch {
	case len(c.users) > 0:
		return inUse(c.users, len(c.users), "Pod")
	case c.unrecorded:
		return status.False(v1alpha1.ConditionReleasable, reasonRecordFull, fmt.Sprintf(
			"The backend's status.ledger already lists %d released domains. Its administrator can bring its leader back, or take domains off status.ledger.retired.",
			v1alpha1.MaxBindingsPerBackend))
	default:
		return status.True(v1alpha1.ConditionReleasable, reasonUnused, "No injected Pod uses this Binding.")
	}
}

func quotaGuaranteed(o *observation, c *claim) metav1.Condition {
	const kind = v1alpha1.ConditionQuotaGuaranteed
	last := meta.FindStatusCondition(c.binding.Status.Conditions, kind)
	switch {
	case !o.fair():
		return status.False(kind, reasonNotFair, fmt.Sprintf(
			"KVCacheBackend %q does not divide its memory fairly, so quota.guaranteed has no effect. Its administrator can set quotaPolicy to Fair.", o.backend.Name))
	case !c.divided && last != nil && last.ObservedGeneration == c.binding.Generation:
		return *last
	case !c.divided && o.store.Leader == nil:
		return deriveCondition(metav1.ConditionUnknown, kind, noLeader(o, kind))
	case !c.divided:
		return status.Unknown(kind, reasonNoCapacity, fmt.Sprintf("The members of KVCacheBackend %q have yet to mount its memory.", o.backend.Name))
	case !c.share.Guaranteed:
		return status.False(kind, reasonGuaranteeTooLarge, fmt.Sprintf(
			"Older guarantees leave too little of KVCachePool %q or of KVCacheBackend %q, so this Binding gets only a fair share. "+
				"Lower quota.guaranteed, or ask their administrator for a larger total or more memory.", c.pool.Name, o.backend.Name))
	}
	return status.True(kind, reasonGuaranteed, "The grant stays at or above quota.guaranteed.")
}
