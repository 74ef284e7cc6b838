//go:build bench

package bench

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/bench/figures"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

// TestCrash kills a master on Mooncake 0.3.14 that has 10,000 keys. The baseline is TestOutage's for a killed process.
func TestCrash(t *testing.T) {
	const trials = 3 // A fourth crash so soon would count as a loop.
	env := harness.Connect(t)
	logged := startSeries(t, env.NewBackend(t, "logged", harness.KeepCache(2), harness.Image(env.Images.Next), harness.LeaderOn(env.StableNode)))
	baseline := startSeries(t, env.NewBackend(t, "baseline", harness.Election(v1alpha1.ElectionKubernetes, 2), harness.LeaderOn(env.StableNode)))
	keys, worst := harness.Keys{Count: 10_000, Bytes: 1024}, 1.0
	for trial := range trials {
		keys.Prefix = fmt.Sprint("crash-", trial)
		logged.Client.Fill(t, keys)
		filled := time.Now()
		logged.Writer.Reset(t)
		logged.HandOver(t, func(leader corev1.Pod) {
			time.Sleep(time.Until(filled.Add(time.Second)))
			if err := env.SignalMaster(leader, "KILL"); err != nil {
				t.Fatal(err)
			}
		})
		report := logged.Writer.WaitWriting(t)
		logged.gaps, logged.readGaps = append(logged.gaps, report.LongestGap.Seconds()), append(logged.readGaps, report.LongestReadGap.Seconds())
		worst = min(worst, float64(logged.Client.Readable(t, keys))/float64(keys.Count))
		logged.Client.RemoveKeys(t, keys)
	}
	if !t.Run("operator stopped", func(t *testing.T) {
		env.StopOperator(t)
		for range trials {
			outageTrial(t, func() { env.KillContainer(t, baseline.leader) }, baseline)
			baseline.replaceKilledPod(t, env)
		}
	}) {
		return
	}
	t.Logf("reads missed for %.1f s, and for %.1f s in the baseline", logged.readGaps, baseline.readGaps)
	figures.Record(t, "crash_kept_ratio", worst)
	figures.Record(t, "crash_read_outage_seconds", median(logged.readGaps))
	figures.Record(t, "crash_read_outage_ratio", median(logged.readGaps)/median(baseline.readGaps))
	figures.Record(t, "crash_write_outage_seconds", logged.takeMedian(t))
}

// TestLogBatch puts a long prompt on Mooncake 0.3.14, through a leader with a log and through one without.
func TestLogBatch(t *testing.T) {
	env := harness.Connect(t)
	put := func(leader harness.BackendOption) func() time.Duration {
		_, client := batchStore(t, env, harness.Image(env.Images.Next), leader).NewInjectedClient(t, "1Gi", harness.ClientImage(env.Images.Next))
		batch := client.NewBatch(t, 128, batchLayers, 8<<10)
		return func() time.Duration {
			transfer := batch.Put(t)
			if transfer.Moved != batch.Blocks {
				t.Fatalf("the put gave %+v", transfer)
			}
			return transfer.Took
		}
	}
	with, without := takeTurns(21, put(harness.KeepCache(1)), put(harness.Election(v1alpha1.ElectionSupervisor, 1)))
	figures.Record(t, "log_batch_seconds_without", without)
	figures.Record(t, "log_batch_ratio", with/without)
}
