package report

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// Problem is a condition that deserves attention. Its message holds the remedy.
type Problem struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace,omitempty"`
	Name      string `json:"name"`
	Condition string `json:"condition"`
	Reason    string `json:"reason"`
	Message   string `json:"message"`
}

// problems leaves out what only waits for the leader, if the backend is shown to be leaderless.
func problems(kind string, object metav1.Object, status *v1alpha1.CommonStatus, leaderless bool) []Problem {
	var found []Problem
	add := func(condition, reason, message string) {
		if !slices.ContainsFunc(found, func(p Problem) bool { return p.Message == message }) {
			found = append(found, Problem{kind, object.GetNamespace(), object.GetName(), condition, reason, message})
		}
	}
	if status.ObservedGeneration < object.GetGeneration() {
		add(v1alpha1.ConditionReady, "NotObserved", "The operator has not reported on the latest spec; if this lasts, check that its Pods run")
	}
	// LeaderAvailable causes most of the others, and Ready mostly repeats one.
	order := map[string]int{v1alpha1.ConditionLeaderAvailable: -1, v1alpha1.ConditionReady: 1}
	for _, condition := range slices.SortedStableFunc(slices.Values(status.Conditions), func(a, b metav1.Condition) int { return order[a.Type] - order[b.Type] }) {
		explained := leaderless && condition.Reason == v1alpha1.ReasonWaitingForLeader && condition.Type != v1alpha1.ConditionLeaderAvailable
		if !explained && troubling(condition, object.GetDeletionTimestamp() != nil) {
			add(condition.Type, condition.Reason, condition.Message)
		}
	}
	return found
}

func troubling(condition metav1.Condition, deleting bool) bool {
	switch condition.Type {
	case v1alpha1.ConditionQuotaSaturated:
		return condition.Status == metav1.ConditionTrue
	case v1alpha1.ConditionPoolWrites: // It is Unknown while nobody writes.
		return condition.Status == metav1.ConditionFalse
	case v1alpha1.ConditionDeletable, v1alpha1.ConditionReleasable:
		return deleting && condition.Status != metav1.ConditionTrue
	}
	return condition.Status != metav1.ConditionTrue
}

func keptDomains(backend *v1alpha1.KVCacheBackend) []Problem {
	ledger := backend.Status.Ledger
	if ledger == nil || len(ledger.Kept) == 0 {
		return nil
	}
	return []Problem{{Kind: v1alpha1.KindBackend, Name: backend.Name, Condition: "Ledger", Reason: "DomainsKept", Message: fmt.Sprintf(
		"%d domains, such as %s, keep their keys for a Binding that has not returned; restore it, or take the domain off status.ledger.kept",
		len(ledger.Kept), ledger.Kept[0])}}
}
