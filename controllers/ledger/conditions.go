package ledger

import (
	"errors"
	"fmt"
	"path"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/status"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers/mooncake"
)

// faults are the writes of this pass that were refused.
type faults struct {
	// store is the leader's answer to a change, and policy the API server's to the ConfigMap.
	store, policy error
}

const messageNoLeader = "No leader is serving. The backend's LeaderAvailable condition says why."

func backendNotFound(kind string, pool *v1alpha1.KVCachePool) metav1.Condition {
	return status.False(kind, reasonBackendNotFound,
		fmt.Sprintf("KVCacheBackend %q does not exist or is being torn down. Create it.", pool.BackendName()))
}

// ledgerAvailable says whether the serving leader's ledger can be read. The backend must exist.
func ledgerAvailable(w *world) metav1.Condition {
	const kind = v1alpha1.ConditionQuotaLedgerAvailable
	_, listed := w.listing()
	switch {
	case listed:
		return status.True(kind, reasonAvailable, "The leader enforces a quota for each domain.")
	case w.mode() == ledgerOff && w.external():
		return status.False(kind, reasonNotEnforced, "The ceiling is recorded and not enforced, and the backend takes one Binding: "+
			"its master has no tenant ledger. Start Mooncake 0.3.12 or later with -enable_multi_tenants.")
	case w.mode() == ledgerOff:
		return status.False(kind, reasonNotEnforced, "The ceiling is recorded and not enforced, and the backend takes one Binding: "+
			"leader.multiTenancy is false. Setting it to true restarts the leader and empties the cache.")
	case w.store.Leader == nil:
		return status.False(kind, v1alpha1.ReasonWaitingForLeader, messageNoLeader)
	case w.leaderLacksLedger():
		return status.False(kind, v1alpha1.ReasonRollingOut,
			"The serving leader runs without the tenant ledger. The backend's RolloutComplete condition says when it will be replaced.")
	default:
		return unreadable(kind, w.store.Quotas.Err)
	}
}

func unreadable(kind string, err error) metav1.Condition {
	if errors.Is(err, mooncake.ErrNotServing) || errors.Is(err, mooncake.ErrUnreachable) {
		return status.False(kind, v1alpha1.ReasonWaitingForLeader, messageNoLeader)
	}
	return status.False(kind, reasonLedgerUnreadable, fmt.Sprintf("The leader's answer cannot be used: %v. Check the leader's log.", err))
}

// capacityAllocatable says whether there is any memory to grant. The backend must exist.
func capacityAllocatable(w *world) metav1.Condition {
	const kind = v1alpha1.ConditionCapacityAllocatable
	switch capacity := w.store.Capacity; {
	case w.store.Leader == nil:
		return as(metav1.ConditionUnknown, kind, unreadable(kind, mooncake.ErrNotServing))
	case !capacity.Fresh():
		return as(metav1.ConditionUnknown, kind, unreadable(kind, capacity.Err))
	case capacity.Value.TotalBytes == 0:
		return status.False(kind, reasonNoCapacity, "No member has mounted memory. The backend's MembersMounted condition says why.")
	default:
		return status.True(kind, reasonAllocatable, "Members have mounted memory.")
	}
}

func refused(kind string, err error) metav1.Condition {
	switch {
	case errors.Is(err, mooncake.ErrPolicyReadOnly):
		return status.False(kind, reasonPolicyReadOnly,
			"The leader cannot write its quota policy file, so no quota can change. Make the file's directory writable, and check for free space.")
	case errors.Is(err, mooncake.ErrNotServing):
		return unreadable(kind, err)
	default:
		return status.False(kind, reasonQuotaRefused, fmt.Sprintf("A quota change failed and will be tried again: %v. Check the leader's log.", err))
	}
}

// as passes a condition's reason and message on to another.
func as(state metav1.ConditionStatus, kind string, cause metav1.Condition) metav1.Condition {
	return metav1.Condition{Type: kind, Status: state, Reason: cause.Reason, Message: cause.Message}
}

func isTrue(condition metav1.Condition) bool { return condition.Status == metav1.ConditionTrue }

// inUse names the first few of an object's users.
func inUse(users []v1alpha1.Reference, total int, noun string) metav1.Condition {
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
	return status.False(v1alpha1.ConditionReleasable, reasonInUse, fmt.Sprintf("In use by %s %s. Deletion waits until that ends.", noun, list))
}

// summary sums up conditions. verdict is True with the phase's message, or else the condition that stands in the way.
func summary(w *world, object metav1.Object, verdict, releasable metav1.Condition, conditions ...metav1.Condition) v1alpha1.CommonStatus {
	ready, phase := as(metav1.ConditionFalse, v1alpha1.ConditionReady, verdict), v1alpha1.PhaseError
	switch {
	case deleting(object):
		ready.Reason, ready.Message, phase = reasonDeleting, releasable.Message, v1alpha1.PhaseDeleting
	case isTrue(verdict):
		ready.Status, phase = metav1.ConditionTrue, v1alpha1.PhaseReady
	case passing(verdict.Reason) && (w.backend == nil || w.backend.Status.Phase != v1alpha1.PhaseError):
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
	case reasonPoolNotFound, reasonBackendNotFound, reasonNoCapacity, reasonZeroGrant, reasonQuotaPending, reasonDomainReleasing:
		return true
	default:
		return v1alpha1.Transient(reason)
	}
}
