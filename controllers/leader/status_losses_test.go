package leader

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

func TestEachLossOfTheCacheHasItsCause(t *testing.T) {
	for want, change := range map[lossCause]func(*observation){
		lossOOMKilled:  func(o *observation) { crash(o.pods[0], "OOMKilled", "") },
		lossCrashed:    func(o *observation) { crash(o.pods[0], "Error", "") },
		lossPodDeleted: func(o *observation) { o.pods = o.pods[1:] },
		lossLeaseLost:  func(*observation) {},
		lossHung: func(o *observation) {
			crash(o.pods[0], "Error", "")
			o.pods[0].Status.ContainerStatuses[0].LastTerminationState.Terminated.ExitCode = leaderrender.SupervisorExitHung
		},
		lossUnreachable: func(o *observation) { o.snapshot.Masters[0].Reachable = false },
		lossRollout:     func(o *observation) { o.pods, o.backend.Status.Leader.Updated = o.pods[1:], false },
	} {
		o := settledObservation()
		change(&o)
		ended, _ := assessment{observation: o, now: later}.endedTenure()
		if got := (assessment{observation: o, now: later.Add(exitReportTimeout)}).causeOf(ended); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestALossWaitsForTheKubeletToGiveItsCause(t *testing.T) {
	if got := (assessment{observation: settledObservation(), now: later}).causeOf(loss{pod: "a", began: aElected, noticed: later}); got != "" {
		t.Errorf("got %q", got)
	}
}

func TestTheLossOfADeposedLeaderWaitsForItsMastersAnswer(t *testing.T) {
	for want, change := range map[lossCause]func(*observation){
		"":              func(*observation) {},
		lossUnreachable: func(o *observation) { o.snapshot.Masters[0].Reachable = false },
		lossLeaseLost:   func(o *observation) { o.serve(0, false) },
	} {
		o := settledObservation()
		o.pods[0].DeletionTimestamp = new(metav1.NewTime(later))
		change(&o)
		if got := (assessment{observation: o, now: later}).causeOf(loss{pod: "a", began: aElected, noticed: later, deposed: lossLeaseLost}); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
