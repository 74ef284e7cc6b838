package failover

import (
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/leadership/fixture"
	"github.com/kvcache-operator/kvcache-operator/controllers/store"
	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
)

func TestAPodIsDeposedOnceItsSuccessorServesOrItMayServeBesideIt(t *testing.T) {
	warmUp := func(o *leadership.Observation) { fixture.Win(o, fixture.IdentityB, fixture.Later, 2) }
	succeed := func(o *leadership.Observation) { warmUp(o); fixture.Serve(o, 1, true) }
	fallSilent := func(o *leadership.Observation, err error) { o.Snapshot.Masters[0] = store.Master{UID: "a", Err: err} }
	for name, test := range map[string]struct {
		change  func(*leadership.Observation)
		deposed bool
	}{
		"it leads": {func(*leadership.Observation) {}, false},
		"it is frozen, and nobody has won": {func(o *leadership.Observation) {
			fixture.Win(o, "", fixture.Later, 1)
			fallSilent(o, mooncake.ErrUnreachable)
		}, false},
		"it is frozen in the warm-up":      {func(o *leadership.Observation) { warmUp(o); fallSilent(o, mooncake.ErrUnreachable) }, true},
		"it serves in the warm-up":         {warmUp, true},
		"it stood down before the warm-up": {func(o *leadership.Observation) { warmUp(o); fixture.Serve(o, 0, false) }, false},
		"it exited before the warm-up":     {func(o *leadership.Observation) { warmUp(o); fallSilent(o, syscall.ECONNREFUSED) }, false},
		"a poll is behind its restart": {func(o *leadership.Observation) {
			warmUp(o)
			o.Pods[0].Status.Conditions = nil
			fixture.Restart(o.Pods[0], fixture.Later)
		}, false},
		"its supervisor fences it": {func(o *leadership.Observation) {
			warmUp(o)
			o.Pods[0].Labels[leaderrender.LabelElection] = string(v1alpha1.ElectionSupervisor)
		}, false},
		"it is still in the Service": {succeed, true},
		"it lives on as a standby":   {func(o *leadership.Observation) { succeed(o); fixture.Serve(o, 0, false) }, true},
		"it has restarted since": {func(o *leadership.Observation) {
			succeed(o)
			fixture.Serve(o, 0, false)
			fixture.Restart(o.Pods[0], fixture.Later)
		}, false},
		"it is being deleted": {func(o *leadership.Observation) {
			succeed(o)
			o.Pods[0].DeletionTimestamp = new(metav1.NewTime(fixture.Later))
		}, false},
	} {
		o := fixture.Settled()
		test.change(&o)
		if pod, _ := deposed(o, map[string]time.Time{"a": o.Recorded().Since.Time}); (pod != nil) != test.deposed || pod != nil && pod.Name != "a" {
			t.Errorf("%s: deposed is %v", name, pod)
		}
	}
}
