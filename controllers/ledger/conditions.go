package ledger

import (
	"errors"
	"fmt"
	"path"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/status"
	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// faults are the writes of this pass that were refused.
type faults struct {
	// store is the leader's answer to a change, and policy the API server's to the ConfigMap.
	store, policy error
}

func noLeader(o *observation, kind string) metav1.Condition {
	return status.False(kind, v1alpha1.ReasonWaitingForLeader, fmt.Sprintf(
		"No leader of KVCacheBackend %q is serving, so engines run without the cache. Its administrator can read why in its LeaderAvailable condition.", o.backend.Name))
}

func backendNotFound(kind string, pool *v1alpha1.KVCachePool) metav1.Condition {
	return status.False(kind, reasonBackendNotFound,
		fmt.Sprintf("KVCacheBackend %q does not exist or is being torn down. A cluster administrator can create it.", pool.BackendName()))
}

// ledgerAvailable says whether the serving leader's ledger can be read. The backend must exist.
func ledgerAvailable(o *observation) metav1.Condition {
	const kind = v1alpha1.ConditionQuotaLedgerAvailable
	_, listed := o.listing()
	switch {
	case listed:
		return status.True(kind, reasonAvailable, "The leader enforces a quota for each domain.")
	case o.mode() == ledgerOff && o.external():
		return status.False(kind, reasonNotEnforced, "The ceiling is recorded and not enforced, and the backend takes one Binding: "+
			"its master has no tenant ledger. Its administrator can start Mooncake 0.3.12 or later with -enable_multi_tenants.")
	case o.mode() == ledgerOff && o.backend.MultiTenancyEnabled():
		return status.False(kind, reasonNotEnforced, "The ceiling is recorded and not enforced, and the backend takes one Binding: "+
			"its leader still runs without the tenant ledger. The backend's RolloutComplete condition says when it will be replaced.")
	case o.mode() == ledgerOff:
		return status.False(kind, reasonNotEnforced, "The ceiling is recorded and not enforced, and the backend takes one Binding: "+
			"leader.multiTenancy is false. The backend's administrator can set it to true, which restarts the leader and empties the cache.")
	case o.store.Leader == nil:
		return noLeader(o, kind)
	case o.leaderLacksLedger():
		return status.False(kind, v1alpha1.ReasonRollingOut,
			"The serving leader runs without the tenant ledger. The backend's RolloutComplete condition says when it will be replaced.")
	default:
		return unreadable(o, kind, o.store.Quotas.Err)
	}
}

func unreadable(o *observation, kind string, err error) metav1.Condition {
	if errors.Is(err, mooncake.ErrNotServing) || errors.Is(err, mooncake.ErrUnreachable) {
		return noLeader(o, kind)
	}
	return status.False(kind, reasonLedgerUnreadable, fmt.Sprintf(
		"The answer of KVCacheBackend %q cannot be used: %v. Its administrator can read the leader's log.", o.backend.Name, err))
}

// capacityAllocatable says whether there is any memory to grant. The backend must exist.
func capacityAllocatable(o *observation) metav1.Condition {
	const kind = v1alpha1.ConditionCapacityAllocatable
	switch capacity := o.store.Capacity; {
	case o.store.Leader == nil:
		return deriveCondition(metav1.ConditionUnknown, kind, unreadable(o, kind, mooncake.ErrNotServing))
	case !capacity.Fresh():
		return deriveCondition(metav1.ConditionUnknown, kind, unreadable(o, kind, capacity.Err))
	case capacity.Value.TotalBytes == 0:
		return status.False(kind, reasonNoCapacity, fmt.Sprintf(
			"No member of KVCacheBackend %q has mounted memory. Its administrator can read why in its MembersMounted condition.", o.backend.Name))
	default:
		return status.True(kind, reasonAllocatable, "Members have mounted memory.")
	}
}

func refused(o *observation, kind string, err error) metav1.Condition {
	switch {
	case errors.Is(err, mooncake.ErrPolicyReadOnly):
		return status.False(kind, reasonPolicyReadOnly,
			"The leader cannot write its quota policy file, so no quota can change. The backend's administrator can make the file's directory writable, and check for free space.")
	case errors.Is(err, mooncake.ErrNotServing):
		return unreadable(o, kind, err)
	default:
		return status.False(kind, reasonQuotaRefused, fmt.Sprintf(
			"KVCacheBackend %q refused a quota change, which will be tried again: %v. Its administrator can read the leader's log.", o.backend.Name, err))
	}
}

// deriveCondition passes a condition's reason and message on to another.
func deriveCondition(state metav1.ConditionStatus, kind string, cause metav1.Condition) metav1.Condition {
	return metav1.Condition{Type: kind, Status: state, Reason: cause.Reason, Message: cause.Message}
}

func isTrue(condition metav1.Condition) bool { return condition.Status == metav1.ConditionTrue }

func inUse(users []v1alpha1.Reference, total int, noun string) metav1.Condition {
	return status.False(v1alpha1.ConditionReleasable, reasonInUse, fmt.Sprintf("In use by %s. Deletion waits until that ends.", someOf(users, total, noun)))
}

// someOf names the first few of a number of objects.
func someOf(users []v1alpha1.Reference, total int, noun string) string {
	const named = 3
	var names []string
	for _, user := range users[:min(len(users), named)] {
		names = append(names, path.Join(user.Namespace, user.Name))
	}
	list := strings.Join(names, ", ")
	if total > named {
		list += fmt.Sprintf(" and %d more", total-named)
	}
	if total > 1 {
		noun += "s"
	}
	return noun + " " + list
}

// summary sums up conditions. verdict is True with the phase's message, or else the condition that stands in the way.
func summary(o *observation, object metav1.Object, verdict, releasable metav1.Condition, conditions ...metav1.Condition) v1alpha1.CommonStatus {
	ready, phase := deriveCondition(metav1.ConditionFalse, v1alpha1.ConditionReady, verdict), v1alpha1.PhaseError
	switch {
	case deleting(object):
		ready.Reason, ready.Message, phase = reasonDeleting, releasable.Message, v1alpha1.PhaseDeleting
	case isTrue(verdict):
		ready.Status, phase = metav1.ConditionTrue, v1alpha1.PhaseReady
	case verdict.Reason == reasonRestartNeeded:
		phase = v1alpha1.PhaseDegraded
	case passing(verdict.Reason) && (o.backend == nil || o.backend.Status.Phase != v1alpha1.PhaseError):
		phase = v1alpha1.PhaseProvisioning
	}
	return v1alpha1.CommonStatus{
		ObservedGeneration: object.GetGeneration(), Phase: phase, PhaseMessage: ready.Message,
		Conditions: append(conditions, releasable, ready),
	}
}

// passing is true of a reason that an ordinary start, failover or order of applying explains.
func passing(reason string) bool {
	switch reason {
	case reasonPoolNotFound, reasonBackendNotFound, reasonNoCapacity, reasonZeroGrant, reasonQuotaPending, reasonDomainReleasing, reasonKeysRemain, reasonLedgerPending:
		return true
	default:
		return v1alpha1.Transient(reason)
	}
}
