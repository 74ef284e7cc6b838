package leaderstatus

import (
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership/fixture"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

func TestEachLossOfTheCacheHasItsCause(t *testing.T) {
	for want, change := range map[lossCause]func(*leadership.Observation){
		lossOOMKilled:  func(o *leadership.Observation) { fixture.Crash(o.Pods[0], "OOMKilled", "") },
		lossCrashed:    func(o *leadership.Observation) { fixture.Crash(o.Pods[0], "Error", "") },
		lossPodDeleted: func(o *leadership.Observation) { o.Pods = o.Pods[1:] },
		lossLeaseLost:  func(*leadership.Observation) {},
		lossHung: func(o *leadership.Observation) {
			fixture.Crash(o.Pods[0], "Error", "")
			o.Pods[0].Status.ContainerStatuses[0].LastTerminationState.Terminated.ExitCode = leaderrender.SupervisorExitHung
		},
		lossUnreachable: func(o *leadership.Observation) { o.Snapshot.Masters[0].Reachable = false },
		lossRollout:     func(o *leadership.Observation) { o.Pods, o.Backend.Status.Leader.Updated = o.Pods[1:], false },
	} {
		o := fixture.Settled()
		change(&o)
		ended, _ := assessment{Observation: o, now: fixture.Later}.endedTenure()
		if got := (assessment{Observation: o, now: fixture.Later.Add(leadership.ExitReportTimeout)}).causeOf(ended); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestACrashLoopWithinOneContainerIsTheCauseOnlyOfTheLossBeforeIt(t *testing.T) {
	a := assessment{Observation: fixture.Settled(), now: fixture.Later.Add(leadership.ExitReportTimeout)}
	a.tenure.Since, a.tenure.handover = new(metav1.NewTime(fixture.Later)), &v1alpha1.HandoverStatus{Reason: v1alpha1.ReasonCrashLoop}
	before, after := a.causeOf(loss{pod: "a", began: fixture.AElected, noticed: fixture.Later}), a.causeOf(loss{pod: "a", began: fixture.Later, noticed: fixture.Later})
	if before != lossCrashLoop || after != lossLeaseLost {
		t.Errorf("got %q and %q", before, after)
	}
}

func TestALossWaitsForTheKubeletToGiveItsCause(t *testing.T) {
	if got := (assessment{Observation: fixture.Settled(), now: fixture.Later}).causeOf(loss{pod: "a", began: fixture.AElected, noticed: fixture.Later}); got != "" {
		t.Errorf("got %q", got)
	}
}

func TestTheLossOfADeposedLeaderWaitsForItsMastersAnswer(t *testing.T) {
	for want, change := range map[lossCause]func(*leadership.Observation){
		"":              func(*leadership.Observation) {},
		lossUnreachable: func(o *leadership.Observation) { o.Snapshot.Masters[0].Reachable = false },
		lossLeaseLost:   func(o *leadership.Observation) { fixture.Serve(o, 0, false) },
	} {
		o := fixture.Settled()
		o.Pods[0].DeletionTimestamp = new(metav1.NewTime(fixture.Later))
		change(&o)
		if got := (assessment{Observation: o, now: fixture.Later}).causeOf(loss{pod: "a", began: fixture.AElected, noticed: fixture.Later, deposed: lossLeaseLost}); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
