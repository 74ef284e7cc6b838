package membership

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/status"
	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// Reasons of PoolWrites.
const (
	reasonWritesSucceed    = "WritesSucceed"
	reasonNoWrites         = "NoWrites"
	reasonWritesWait       = "WritesWait"
	reasonWritesRefused    = "WritesRefused"
	reasonTransfersFailing = "TransfersFailing"
)

const (
	// failingFor outlasts the refusals that follow any failover, or a first spill to disk.
	failingFor = 30 * time.Second
	// forgetAfter ends a verdict once its evidence is this old.
	forgetAfter = 5 * time.Minute
)

// writeHistory follows one leader's put counters.
type writeHistory struct {
	known bool
	term  uint64
	last  mooncake.Writes
	// lastSuccess is zero if this leader has had none.
	lastSuccess time.Time
	// firstFailure and lastFailure span the failures since the last success.
	firstFailure, lastFailure time.Time
	revoked                   bool
}

// poolWrites says whether puts complete, which no probe can tell: the leader may refuse them all,
// or clients may be unable to reach the members.
func (a *assessment) poolWrites(history *writeHistory) metav1.Condition {
	const kind = v1alpha1.ConditionPoolWrites
	idle := status.Unknown(kind, reasonNoWrites, "this leader has completed no put lately")
	verdict, reading := a.previous(kind), a.snapshot.Writes
	if h := a.backend.Status.Handover; h != nil && h.WritesWaitUntil != nil && !a.reached(h.WritesWaitUntil.Time) {
		return status.False(kind, reasonWritesWait, "puts are refused until "+h.WritesWaitUntil.UTC().Format(time.RFC3339)+
			", since one that the last leader left unfinished could overwrite them; reads hit meanwhile")
	}
	if verdict.Type == "" || verdict.Reason == reasonWritesWait {
		verdict = idle
	}
	if !reading.Fresh() {
		return verdict
	}
	switch {
	case history.record(reading.Term, reading.Value, a.now):
		return status.True(kind, reasonWritesSucceed, "puts have been seen to complete")
	case !history.firstFailure.IsZero() && a.reached(history.lastFailure.Add(forgetAfter)):
		history.firstFailure, history.revoked = time.Time{}, false
	case history.firstFailure.IsZero(), history.lastFailure.Sub(history.firstFailure) < failingFor:
	case history.revoked:
		return status.False(kind, reasonTransfersFailing,
			"puts are given room, but their bytes never arrive; check that clients reach the members' addresses and use their transport; if the network plugin ignores endPort, set networkPolicy: None")
	default:
		return status.False(kind, reasonWritesRefused,
			"the leader refuses every put; unless clients only repeat keys that exist, check that their domain has a Binding with a quota granted and that members are mounted")
	}
	evidence := history.lastFailure
	if verdict.Status == metav1.ConditionTrue {
		evidence = history.lastSuccess
	}
	if verdict.Status != metav1.ConditionUnknown && a.reached(evidence.Add(forgetAfter)) {
		return idle
	}
	return verdict
}

// record takes in the latest counters, and reports whether a put has completed since the last ones.
func (h *writeHistory) record(term uint64, counters mooncake.Writes, now time.Time) bool {
	before := h.last
	switch {
	case !h.known:
		// The counters cannot tell a new operator process how old they are, so the last verdict stands for the time being.
		*h, before = writeHistory{lastFailure: now}, counters
		if counters.Completed > 0 {
			h.lastSuccess = now
		}
	case h.term != term:
		*h, before = writeHistory{lastFailure: h.lastFailure}, mooncake.Writes{}
	}
	h.known, h.term, h.last = true, term, counters

	if counters.Completed > before.Completed {
		h.lastSuccess, h.firstFailure, h.revoked = now, time.Time{}, false
		return true
	}
	if counters.Refused > before.Refused || counters.Revoked > before.Revoked {
		if h.firstFailure.IsZero() {
			h.firstFailure = now
		}
		h.lastFailure, h.revoked = now, h.revoked || counters.Revoked > before.Revoked
	}
	return false
}
