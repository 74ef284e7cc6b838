package status

import (
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

func TestATransitionTimeMovesOnlyWithTheStatus(t *testing.T) {
	then, now := time.Unix(1000, 0), time.Unix(2000, 0)
	current := v1alpha1.CommonStatus{Conditions: []metav1.Condition{True("A", "Old", ""), True("B", "Old", "")}}
	complete(&current, &v1alpha1.CommonStatus{}, 1, then)
	desired := v1alpha1.CommonStatus{Conditions: []metav1.Condition{False("B", "New", ""), True("A", "New", "")}}
	complete(&desired, &current, 2, now)

	a, b := desired.Conditions[0], desired.Conditions[1]
	if !a.LastTransitionTime.Time.Equal(then) || !b.LastTransitionTime.Time.Equal(now) || a.ObservedGeneration != 2 {
		t.Errorf("got %+v", desired.Conditions)
	}
}

func TestALongMessageIsCutToWhatTheSchemaHolds(t *testing.T) {
	got := clip("\xff" + strings.Repeat("€", v1alpha1.MaxMessageLength))
	if len(got) > v1alpha1.MaxMessageLength || !utf8.ValidString(got) || !strings.HasSuffix(got, "€...") {
		t.Errorf("got %d bytes that end in %q", len(got), got[len(got)-9:])
	}
}

func TestNoTwoHandlersShareACondition(t *testing.T) {
	owners := map[string]string{}
	for _, share := range []Share{Leader, Membership, Ledger, Lifecycle} {
		for _, condition := range share.conditions {
			if owner, taken := owners[condition]; taken {
				t.Errorf("%s belongs to %s and to %s", condition, owner, share.handler)
			}
			owners[condition] = share.handler
		}
	}
}
