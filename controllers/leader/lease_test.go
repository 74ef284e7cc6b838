package leader

import (
	"testing"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership/fixture"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

func TestTheLeasesCountNeverGoesBack(t *testing.T) {
	for holder, want := range map[string]int32{fixture.IdentityA: 7, "": 7, fixture.IdentityB: 8} {
		o := fixture.Settled()
		o.Backend.Status.Leader = &v1alpha1.LeaderStatus{Pod: "a", Since: o.Recorded().Since, Transitions: 7}
		fixture.Win(&o, holder, fixture.Later, 0)
		if got := *tendedLease(o, leaderrender.Lease(base.DefaultConfig(), o.Backend)).Spec.LeaseTransitions; got != want {
			t.Errorf("held by %q, the count becomes %d, not %d", holder, got, want)
		}
	}
}

func TestADeletedLeaseIsLeftToARunningMaster(t *testing.T) {
	o := fixture.Settled()
	o.Lease = nil
	fixture.Crash(o.Pods[0], "Error", "")
	if mayCreateLease(o) {
		t.Error("the Lease would be created while a master runs")
	}
	fixture.Crash(o.Pods[1], "Error", "")
	if !mayCreateLease(o) {
		t.Error("the Lease would not be created although no master runs")
	}
}
