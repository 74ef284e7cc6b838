package ledger

import (
	"cmp"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/children"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/status"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// tally adds up one pool's Bindings.
type tally struct {
	bindings        int
	ceilings, usage int64
	usedBy          []v1alpha1.Reference
	outsiders       []v1alpha1.Reference
	domains         []v1alpha1.Domain
}

func tallies(o *observation, claims []claim) map[string]tally {
	listing, _ := o.listing()
	byPool := make(map[string]tally, len(o.pools))
	for i := range claims {
		c := &claims[i]
		t := byPool[c.binding.Spec.PoolRef.Name]
		if t.bindings++; t.bindings <= v1alpha1.MaxUsedBy {
			t.usedBy = append(t.usedBy, v1alpha1.Reference{Kind: v1alpha1.KindBinding, Namespace: c.binding.Namespace, Name: c.binding.Name})
		}
		if c.outsider {
			t.outsiders = append(t.outsiders, v1alpha1.Reference{Namespace: c.binding.Namespace, Name: c.binding.Name})
		}
		if c.state == holds {
			t.ceilings = plus(t.ceilings, bytesOf(c.binding.Spec.Quota.Ceiling))
			t.usage = plus(t.usage, listing[c.tenant].UsedBytes)
			if len(t.domains) < v1alpha1.MaxUsedBy {
				t.domains = append(t.domains, c.domain())
			}
		}
		byPool[c.binding.Spec.PoolRef.Name] = t
	}
	return byPool
}

func poolStatus(o *observation, pool *v1alpha1.KVCachePool, t tally, failed faults) v1alpha1.PoolStatus {
	result := v1alpha1.PoolStatus{ClientEndpoint: o.clientEndpoint, Domains: t.domains, UsedBy: t.usedBy}
	within, releasable := quotaWithinTotal(o, pool, t), poolReleasable(t)
	if o.backend == nil {
		missing := backendNotFound(v1alpha1.ConditionBackendResolved, pool)
		result.CommonStatus = summary(o, pool, missing, releasable, missing, within,
			deriveCondition(metav1.ConditionUnknown, v1alpha1.ConditionQuotaLedgerAvailable, missing),
			deriveCondition(metav1.ConditionUnknown, v1alpha1.ConditionQuotaPolicyWritable, missing),
			deriveCondition(metav1.ConditionUnknown, v1alpha1.ConditionCapacityAllocatable, missing))
		return result
	}
	available, capacity := ledgerAvailable(o), capacityAllocatable(o)
	writable := policyWritable(o, available, failed)
	if isTrue(available) {
		result.Usage = &v1alpha1.PoolUsage{Total: v1alpha1.Size(t.usage), TotalText: v1alpha1.SizeText(t.usage)}
	} else if capacity := o.store.Capacity; available.Reason == reasonNotEnforced && capacity.Fresh() && len(t.domains) > 0 {
		// Without a ledger, all that the store holds is its one Binding's.
		result.Usage = &v1alpha1.PoolUsage{Total: v1alpha1.Size(capacity.Value.UsedBytes), TotalText: v1alpha1.SizeText(capacity.Value.UsedBytes)}
	}
	resolved := status.True(v1alpha1.ConditionBackendResolved, reasonResolved, fmt.Sprintf("The pool is on KVCacheBackend %q.", o.backend.Name))
	conditions := []metav1.Condition{resolved, available, writable, capacity, within}
	if pool.Spec.AllowedNamespaces != nil {
		conditions = append(conditions, namespacesAllowed(t))
	}
	result.CommonStatus = summary(o, pool, poolVerdict(available, writable, capacity, within), releasable, conditions...)
	return result
}

// poolVerdict leaves a pool Ready when it is oversubscribed or has no ledger: both are choices, which its message then names.
func poolVerdict(available, writable, capacity, within metav1.Condition) metav1.Condition {
	enforced := available.Reason != reasonNotEnforced
	switch {
	case writable.Status == metav1.ConditionFalse:
		return writable
	case enforced && !isTrue(available):
		return available
	case !isTrue(capacity):
		return capacity
	case !enforced:
		return deriveCondition(metav1.ConditionTrue, v1alpha1.ConditionReady, available)
	case !isTrue(within):
		return deriveCondition(metav1.ConditionTrue, v1alpha1.ConditionReady, within)
	default:
		return status.True(v1alpha1.ConditionReady, reasonReady, "The pool takes Bindings.")
	}
}

func policyWritable(o *observation, available metav1.Condition, failed faults) metav1.Condition {
	const kind = v1alpha1.ConditionQuotaPolicyWritable
	switch {
	case failed.policy != nil:
		return status.False(kind, cmp.Or(children.Fault(failed.policy), children.ReasonChildRefused),
			fmt.Sprintf("The policy ConfigMap cannot be written, so a new leader would start without its quotas: %v", failed.policy))
	case !isTrue(available):
		return deriveCondition(metav1.ConditionUnknown, kind, available)
	case failed.store != nil:
		return refused(o, kind, failed.store)
	default:
		return status.True(kind, reasonWritable, "No quota change has been refused.")
	}
}

func quotaWithinTotal(o *observation, pool *v1alpha1.KVCachePool, t tally) metav1.Condition {
	const kind = v1alpha1.ConditionQuotaWithinTotal
	if o.fair() {
		return status.True(kind, reasonWithinTotal, "Under quotaPolicy Fair, the grants never add up to more than the pool's total.")
	}
	if total := bytesOf(pool.Spec.Quota.Total); t.ceilings > total {
		return status.False(kind, reasonOversubscribed, fmt.Sprintf(
			"The ceilings add up to %s, above the pool's total of %s. Once a backend's ceilings exceed its memory, every grant shrinks in proportion. "+
				"Lower a ceiling, raise quota.total, or set the backend's quotaPolicy to Fair.", v1alpha1.SizeText(t.ceilings), v1alpha1.SizeText(total)))
	}
	return status.True(kind, reasonWithinTotal, "The ceilings fit in the pool's total.")
}

func poolReleasable(t tally) metav1.Condition {
	if t.bindings > 0 {
		return inUse(t.usedBy, t.bindings, "Binding")
	}
	return status.True(v1alpha1.ConditionReleasable, reasonUnused, "No Binding uses this pool.")
}
