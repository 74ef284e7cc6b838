package leader

import (
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/store"
	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

func TestATenureIsRecordedOnceAndWhenClientsCanReachIt(t *testing.T) {
	next := store.Tenure{Pod: "b", Began: later}
	for name, test := range map[string]struct {
		change func(*observation)
		pod    string
		since  time.Time
	}{
		"nothing happens":            {func(*observation) {}, "a", aElected},
		"the operator restarts":      {func(o *observation) { o.snapshot = store.Snapshot{} }, "a", aElected},
		"it has ended":               {func(o *observation) { o.snapshot.Tenure = store.Tenure{} }, "", aElected},
		"a poll is behind a restart": {func(o *observation) { restart(o.pods[0], later) }, "", aElected},
		"its successor is not Ready": {func(o *observation) { o.snapshot.Tenure = next }, "", aElected},
		"its successor serves":       {func(o *observation) { o.snapshot.Tenure = next; o.serve(1, true) }, "b", later},
		"the same Pod won again":     {func(o *observation) { o.snapshot.Tenure.Began = later }, "a", later},
	} {
		t.Run(name, func(t *testing.T) {
			o := settledObservation()
			test.change(&o)
			got := o.tenure()
			if got.Pod != test.pod || !got.Since.Time.Equal(test.since) || got.began == test.since.Equal(aElected) {
				t.Fatalf("got Pod %q since %s, began %t", got.Pod, got.Since, got.began)
			}
			o.backend.Status.Leader = &got.LeaderStatus
			if again := o.tenure(); again.began || again.LeaderStatus != got.LeaderStatus {
				t.Errorf("once %+v is recorded, the next pass finds %+v", got, again)
			}
		})
	}
}

func TestOnlyAMasterThatNamesTheHolderIsAStandby(t *testing.T) {
	for named, want := range map[string]int32{identityA: 1, "[fd00::a]:50051": 1, "": 0, "fd00::c:50051": 0} {
		o := settledObservation()
		o.snapshot.Masters[1].LeaderAddress = named
		if got := o.tenure().Standbys; got != want {
			t.Errorf("a master that names %q makes %d standbys", named, got)
		}
	}
}

func TestAPodIsDeposedOnceItsSuccessorServesOrItMayServeBesideIt(t *testing.T) {
	warmUp := func(o *observation) { o.win(identityB, later, 2) }
	succeed := func(o *observation) { warmUp(o); o.serve(1, true) }
	fallSilent := func(o *observation, err error) { o.snapshot.Masters[0] = store.Master{UID: "a", Err: err} }
	for name, test := range map[string]struct {
		change  func(*observation)
		deposed bool
	}{
		"it leads":                         {func(*observation) {}, false},
		"it is frozen, and nobody has won": {func(o *observation) { o.win("", later, 1); fallSilent(o, mooncake.ErrUnreachable) }, false},
		"it is frozen in the warm-up":      {func(o *observation) { warmUp(o); fallSilent(o, mooncake.ErrUnreachable) }, true},
		"it serves in the warm-up":         {warmUp, true},
		"it stood down before the warm-up": {func(o *observation) { warmUp(o); o.serve(0, false) }, false},
		"it exited before the warm-up":     {func(o *observation) { warmUp(o); fallSilent(o, syscall.ECONNREFUSED) }, false},
		"a poll is behind its restart":     {func(o *observation) { warmUp(o); o.pods[0].Status.Conditions = nil; restart(o.pods[0], later) }, false},
		"its supervisor fences it": {func(o *observation) {
			warmUp(o)
			o.pods[0].Labels[leaderrender.LabelElection] = string(v1alpha1.ElectionSupervisor)
		}, false},
		"it is still in the Service": {succeed, true},
		"it lives on as a standby":   {func(o *observation) { succeed(o); o.serve(0, false) }, true},
		"it has restarted since":     {func(o *observation) { succeed(o); o.serve(0, false); restart(o.pods[0], later) }, false},
		"it is being deleted":        {func(o *observation) { succeed(o); o.pods[0].DeletionTimestamp = new(metav1.NewTime(later)) }, false},
	} {
		o := settledObservation()
		test.change(&o)
		if pod, _ := o.deposed(map[string]time.Time{"a": o.recorded().Since.Time}); (pod != nil) != test.deposed || pod != nil && pod.Name != "a" {
			t.Errorf("%s: deposed is %v", name, pod)
		}
	}
}

func TestTheLeasesCountNeverGoesBack(t *testing.T) {
	for holder, want := range map[string]int32{identityA: 7, "": 7, identityB: 8} {
		o := settledObservation()
		o.backend.Status.Leader = &v1alpha1.LeaderStatus{Pod: "a", Since: o.recorded().Since, Transitions: 7}
		o.win(holder, later, 0)
		if got := *o.tendedLease(leaderrender.Lease(base.DefaultConfig(), o.backend)).Spec.LeaseTransitions; got != want {
			t.Errorf("held by %q, the count becomes %d, not %d", holder, got, want)
		}
	}
}

func TestADeletedLeaseIsLeftToARunningMaster(t *testing.T) {
	o := settledObservation()
	o.lease = nil
	crash(o.pods[0], "Error", "")
	if o.mayCreateLease() {
		t.Error("the Lease would be created while a master runs")
	}
	crash(o.pods[1], "Error", "")
	if !o.mayCreateLease() {
		t.Error("the Lease would not be created although no master runs")
	}
}
