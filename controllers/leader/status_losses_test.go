package leader

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render"
)

func TestEachLossOfTheCacheHasItsCause(t *testing.T) {
	for want, change := range map[lossCause]func(*view){
		lossOOMKilled:  func(v *view) { crash(v.pods[0], "OOMKilled", "") },
		lossCrashed:    func(v *view) { crash(v.pods[0], "Error", "") },
		lossPodDeleted: func(v *view) { v.pods = v.pods[1:] },
		lossLeaseLost:  func(*view) {},
		lossHung: func(v *view) {
			crash(v.pods[0], "Error", "")
			v.pods[0].Status.ContainerStatuses[0].LastTerminationState.Terminated.ExitCode = render.SupervisorExitHung
		},
		lossUnreachable: func(v *view) { v.snapshot.Masters[0].Reachable = false },
		lossRollout: func(v *view) {
			v.pods = v.pods[1:]
			v.backend.Status.Conditions = []metav1.Condition{{Type: v1alpha1.ConditionRolloutComplete, Reason: v1alpha1.ReasonRollingOut}}
		},
	} {
		v := settledView()
		change(&v)
		if got := (observation{view: v, now: later.Add(exitPatience)}).causeOf(loss{pod: "a", began: aElected, noticed: later}); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestALossWaitsForTheKubeletToGiveItsCause(t *testing.T) {
	if got := (observation{view: settledView(), now: later}).causeOf(loss{pod: "a", began: aElected, noticed: later}); got != "" {
		t.Errorf("got %q", got)
	}
}
