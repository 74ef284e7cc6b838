package leaderstatus

import (
	"testing"
	"time"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership/fixture"
	"github.com/kvcache-operator/kvcache-operator/controllers/store"
)

func TestATenureIsRecordedOnceAndWhenClientsCanReachIt(t *testing.T) {
	next := store.Tenure{Pod: "b", Began: fixture.Later}
	for name, test := range map[string]struct {
		change func(*leadership.Observation)
		pod    string
		since  time.Time
	}{
		"nothing happens":            {func(*leadership.Observation) {}, "a", fixture.AElected},
		"the operator restarts":      {func(o *leadership.Observation) { o.Snapshot = store.Snapshot{} }, "a", fixture.AElected},
		"it has ended":               {func(o *leadership.Observation) { o.Snapshot.Tenure = store.Tenure{} }, "", fixture.AElected},
		"a poll is behind a restart": {func(o *leadership.Observation) { fixture.Restart(o.Pods[0], fixture.Later) }, "", fixture.AElected},
		"its successor is not Ready": {func(o *leadership.Observation) { o.Snapshot.Tenure = next }, "", fixture.AElected},
		"its successor serves":       {func(o *leadership.Observation) { o.Snapshot.Tenure = next; fixture.Serve(o, 1, true) }, "b", fixture.Later},
		"the same Pod won again":     {func(o *leadership.Observation) { o.Snapshot.Tenure.Began = fixture.Later }, "a", fixture.Later},
	} {
		t.Run(name, func(t *testing.T) {
			o := fixture.Settled()
			test.change(&o)
			got := tenureOf(o)
			if got.Pod != test.pod || !got.Since.Time.Equal(test.since) || got.began == test.since.Equal(fixture.AElected) {
				t.Fatalf("got Pod %q since %s, began %t", got.Pod, got.Since, got.began)
			}
			o.Backend.Status.Leader = &got.LeaderStatus
			if again := tenureOf(o); again.began || again.LeaderStatus != got.LeaderStatus {
				t.Errorf("once %+v is recorded, the next pass finds %+v", got, again)
			}
		})
	}
}

func TestOnlyAMasterThatNamesTheHolderIsAStandby(t *testing.T) {
	for named, want := range map[string]int32{fixture.IdentityA: 1, "[fd00::a]:50051": 1, "": 0, "fd00::c:50051": 0} {
		o := fixture.Settled()
		o.Snapshot.Masters[1].LeaderAddress = named
		if got := tenureOf(o).Standbys; got != want {
			t.Errorf("a master that names %q makes %d standbys", named, got)
		}
	}
}
