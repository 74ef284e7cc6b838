package leaderstatus

import (
	"encoding/json"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/diagnose"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/rollout"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/status"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

const (
	eventCacheKept = "CacheKept"
	resultKept     = "Kept"
	// snapshotLifetime is how long a snapshot can wait for a successor, after which the cache counts as lost.
	snapshotLifetime = 5 * time.Minute
)

// handoverOf returns what a Pod that holds the Lease took over. reported is false while it has yet to say.
func handoverOf(o leadership.Observation, pod *corev1.Pod) (_ *v1alpha1.HandoverStatus, reported bool) {
	if !leaderrender.KeepsCache(pod.Labels) {
		return nil, true
	}
	var outcome v1alpha1.HandoverStatus
	if o.Lease == nil || !o.Holds(pod) || json.Unmarshal([]byte(o.Lease.Annotations[v1alpha1.AnnotationHandover]), &outcome) != nil {
		return nil, false
	}
	outcome.Message = fmt.Sprintf("%.*s", v1alpha1.MaxMessageLength, outcome.Message)
	return &outcome, true
}

func (a assessment) handoverReady(available metav1.Condition) metav1.Condition {
	const kind = v1alpha1.ConditionHandoverReady
	reported, written := leaderrender.HandoverReady(a.Lease)
	last := meta.FindStatusCondition(a.Backend.Status.Conditions, kind)
	switch pod := a.Find(leadership.Named(a.tenure.Pod)); {
	case pod == nil:
		return status.False(kind, available.Reason, available.Message)
	case !leaderrender.KeepsCache(pod.Labels):
		return status.False(kind, v1alpha1.ReasonRollingOut, "Pod "+pod.Name+" runs without KeepCache, so its successor starts with an empty DRAM cache")
	case written:
	case last != nil:
		reported = *last
	default:
		return status.False(kind, v1alpha1.ReasonStarting, "Pod "+pod.Name+" has yet to report")
	}
	if reported.Status == metav1.ConditionTrue {
		return status.True(kind, reported.Reason, reported.Message)
	}
	return status.False(kind, reported.Reason, reported.Message)
}

// fate says what became of the keys at the start of a tenure.
func fate(handover *v1alpha1.HandoverStatus) string {
	switch {
	case handover == nil:
		return keysLost
	case handover.Kept && handover.Duration != nil:
		return fmt.Sprintf("all %d keys were kept, and no leader served for %s", handover.Keys, handover.Duration.Duration)
	}
	return fmt.Sprintf("%s (%s: %s)", keysLost, handover.Reason, handover.Message)
}

// heldForTheCache names a rollout that waits because its standbys could not take the leader's index.
func (a assessment) heldForTheCache() diagnose.Problem {
	report, _ := leaderrender.HandoverReady(a.Lease)
	holds := slices.Contains([]string{v1alpha1.ReasonSuccessorUnable, v1alpha1.ReasonSnapshotFailed, v1alpha1.ReasonRestoreFailed}, report.Reason)
	if !holds || a.plan.Step != rollout.RollingStandbys || a.tenure.Pod == "" || a.Lease.Annotations[v1alpha1.AnnotationNoSuccessor] != "" {
		return diagnose.Problem{}
	}
	return diagnose.Problem{Reason: report.Reason, Message: fmt.Sprintf(
		"the old leader stays, since its cache would be lost: %s. Undo the edit, or go on with an empty cache: kubectl annotate --overwrite kvcachebackend %s %s=%s",
		report.Message, a.Backend.Name, v1alpha1.AnnotationLoseCache, a.tenure.Pod)}
}
