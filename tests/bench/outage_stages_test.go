//go:build bench

package bench

import (
	_ "embed"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/tests/bench/figures"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

const stageTrials = 11

//go:embed reachable.py
var reachableScript string

// TestOutageStages shows where the time goes when a supervised leader's Pod is deleted.
func TestOutageStages(t *testing.T) {
	env := harness.Connect(t)
	w := env.NewBackend(t, "stages", harness.Election(v1alpha1.ElectionSupervisor, 2), harness.LeaderOn(env.StableNode)).StartWorkload(t)
	service := base.LeaderName(w.Name) + "." + harness.StoreNamespace + ".svc"
	var won, routed, gaps []float64
	for range stageTrials {
		leader := w.WaitSettled(t)
		var reached string
		var probing sync.WaitGroup
		probing.Go(func() {
			reached = env.Exec(t, w.Client.Pod, "python3", "-c", reachableScript, service, strconv.Itoa(base.RPCPort))
		})
		// The probe starts meanwhile, and the deletion falls anywhere in the members' one-second heartbeat.
		time.Sleep(2*time.Second + rand.N(time.Second))
		w.Writer.Reset(t)
		deleted := time.Now()
		env.DeletePod(t, leader)
		probing.Wait()

		gaps = append(gaps, w.Writer.WaitWriting(t).LongestGap.Seconds())
		lease, err := w.Lease()
		if err != nil {
			t.Fatal(err)
		}
		won = append(won, lease.Spec.AcquireTime.Sub(deleted).Seconds())
		at, err := strconv.ParseFloat(strings.TrimSpace(reached), 64)
		if err != nil {
			t.Fatal(err)
		}
		routed = append(routed, at-float64(deleted.UnixMilli())/1000)
	}
	t.Logf("won after %.2f s, routed after %.2f s, gaps of %.2f s", won, routed, gaps)
	figures.Record(t, "outage_stage_seconds_won", median(won))
	figures.Record(t, "outage_stage_seconds_routed", median(routed))
	figures.Record(t, "outage_stage_seconds_gap", median(gaps))
}
