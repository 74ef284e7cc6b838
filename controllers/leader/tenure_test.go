package leader

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers/store"
	"github.com/kvcache-operator/kvcache-operator/render"
)

func TestATenureIsRecordedOnceAndWhenClientsCanReachIt(t *testing.T) {
	next := store.Tenure{Pod: "b", Began: later}
	for name, test := range map[string]struct {
		change func(*view)
		pod    string
		since  time.Time
	}{
		"nothing happens":            {func(*view) {}, "a", aElected},
		"the operator restarts":      {func(v *view) { v.snapshot = store.Snapshot{} }, "a", aElected},
		"it has ended":               {func(v *view) { v.snapshot.Tenure = store.Tenure{} }, "", aElected},
		"a poll is behind a restart": {func(v *view) { restart(v.pods[0], later) }, "", aElected},
		"its successor is not Ready": {func(v *view) { v.snapshot.Tenure = next }, "", aElected},
		"its successor serves":       {func(v *view) { v.snapshot.Tenure = next; v.serve(1, true) }, "b", later},
		"the same Pod won again":     {func(v *view) { v.snapshot.Tenure.Began = later }, "a", later},
	} {
		t.Run(name, func(t *testing.T) {
			v := settledView()
			test.change(&v)
			got := v.tenure()
			if got.Pod != test.pod || !got.Since.Time.Equal(test.since) || got.began == test.since.Equal(aElected) {
				t.Fatalf("got Pod %q since %s, began %t", got.Pod, got.Since, got.began)
			}
			v.backend.Status.Leader = &got.LeaderStatus
			if again := v.tenure(); again.began || again.LeaderStatus != got.LeaderStatus {
				t.Errorf("once %+v is recorded, the next pass finds %+v", got, again)
			}
		})
	}
}

func TestOnlyAMasterThatNamesTheHolderIsAStandby(t *testing.T) {
	for named, want := range map[string]int32{identityA: 1, "[fd00::a]:50051": 1, "": 0, "fd00::c:50051": 0} {
		v := settledView()
		v.snapshot.Masters[1].LeaderAddress = named
		if got := v.tenure().Standbys; got != want {
			t.Errorf("a master that names %q makes %d standbys", named, got)
		}
	}
}

func TestAPodIsDeposedOnlyOnceItsSuccessorServes(t *testing.T) {
	succeed := func(v *view) { v.win(identityB, later, 2); v.serve(1, true) }
	for name, test := range map[string]struct {
		change  func(*view)
		deposed bool
	}{
		"it leads":                   {func(*view) {}, false},
		"its successor warms up":     {func(v *view) { v.win(identityB, later, 2) }, false},
		"it is still in the Service": {succeed, true},
		"it lives on as a standby":   {func(v *view) { succeed(v); v.serve(0, false) }, true},
		"it has restarted since":     {func(v *view) { succeed(v); v.serve(0, false); restart(v.pods[0], later) }, false},
		"it is being deleted":        {func(v *view) { succeed(v); v.pods[0].DeletionTimestamp = new(metav1.NewTime(later)) }, false},
	} {
		v := settledView()
		test.change(&v)
		if pod, _ := v.deposed(map[string]time.Time{"a": v.recorded().Since.Time}); (pod != nil) != test.deposed || pod != nil && pod.Name != "a" {
			t.Errorf("%s: deposed is %v", name, pod)
		}
	}
}

func TestTheLeasesCountNeverGoesBack(t *testing.T) {
	for holder, want := range map[string]int32{identityA: 7, "": 7, identityB: 8} {
		v := settledView()
		v.backend.Status.Leader = &v1alpha1.LeaderStatus{Pod: "a", Since: v.recorded().Since, Transitions: 7}
		v.win(holder, later, 0)
		if got := *v.tendedLease(render.LeaderLease(render.DefaultConfig(), v.backend)).Spec.LeaseTransitions; got != want {
			t.Errorf("held by %q, the count becomes %d, not %d", holder, got, want)
		}
	}
}

func TestADeletedLeaseIsLeftToARunningMaster(t *testing.T) {
	v := settledView()
	v.lease = nil
	crash(v.pods[0], "Error", "")
	if v.mayCreateLease() {
		t.Error("the Lease would be created while a master runs")
	}
	crash(v.pods[1], "Error", "")
	if !v.mayCreateLease() {
		t.Error("the Lease would not be created although no master runs")
	}
}
