package app

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"
)

func TestARolloutsEventsCrowdOutNoOther(t *testing.T) {
	correlator := record.NewEventCorrelatorWithOptions(eventLimits)
	dropped := func(reason, message string) bool {
		result, err := correlator.EventCorrelate(&corev1.Event{InvolvedObject: corev1.ObjectReference{UID: "backend"}, Reason: reason, Message: message})
		return err != nil || result.Skip
	}
	for i := range 1000 {
		dropped("MemberRestarted", fmt.Sprint("Pod ", i))
	}
	if !dropped("MemberRestarted", "one more") {
		t.Error("a rollout's Events have no limit")
	}
	for _, reason := range []string{"CacheLost", "DomainPurged", "DiskNotCleaned"} {
		if dropped(reason, "") {
			t.Errorf("%s was dropped", reason)
		}
	}
}
