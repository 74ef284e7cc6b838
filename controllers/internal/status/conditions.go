package status

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
)

// True returns a condition that holds. The Writer adds its generation and time.
func True(kind, reason, message string) metav1.Condition {
	return metav1.Condition{Type: kind, Status: metav1.ConditionTrue, Reason: reason, Message: message}
}

// False returns a condition that does not hold. Its message says what is wrong and what to do.
func False(kind, reason, message string) metav1.Condition {
	return metav1.Condition{Type: kind, Status: metav1.ConditionFalse, Reason: reason, Message: message}
}

// Unknown returns a condition that could not be observed.
func Unknown(kind, reason, message string) metav1.Condition {
	return metav1.Condition{Type: kind, Status: metav1.ConditionUnknown, Reason: reason, Message: message}
}

// complete bounds the messages of desired and gives its conditions their generation and time. It
// leaves the conditions of both statuses as copies in one order, ready to be compared.
func complete(desired, current *v1alpha1.CommonStatus, generation int64, now time.Time) {
	desired.PhaseMessage = clip(desired.PhaseMessage)
	desired.Conditions, current.Conditions = sorted(desired.Conditions), sorted(current.Conditions)
	for i := range desired.Conditions {
		condition := &desired.Conditions[i]
		condition.Message = clip(condition.Message)
		condition.ObservedGeneration = generation
		condition.LastTransitionTime = metav1.NewTime(now).Rfc3339Copy()
		if before := meta.FindStatusCondition(current.Conditions, condition.Type); before != nil && before.Status == condition.Status {
			condition.LastTransitionTime = before.LastTransitionTime
		}
	}
}

func sorted(conditions []metav1.Condition) []metav1.Condition {
	return slices.SortedFunc(slices.Values(conditions), func(a, b metav1.Condition) int { return cmp.Compare(a.Type, b.Type) })
}

// clip also hides tenants' secrets, which a quoted log may hold. It drops invalid UTF-8, which the API server would
// store changed, and so cause a write in every pass.
func clip(message string) string {
	const ellipsis = "..."
	if message = tenants.Public(message); len(message) > v1alpha1.MaxMessageLength {
		message = message[:v1alpha1.MaxMessageLength-len(ellipsis)] + ellipsis
	}
	return strings.ToValidUTF8(message, "")
}

// LessSafe returns the condition that names an object's settings which are less safe than the defaults, if there are any.
func LessSafe(settings []string) []metav1.Condition {
	if len(settings) == 0 {
		return nil
	}
	return []metav1.Condition{False(v1alpha1.ConditionSafeSettings, "LessSafeThanDefault", strings.Join(settings, ". ")+".")}
}
