//go:build bench

package bench

import (
	"bufio"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
	"github.com/kvcache-operator/kvcache-operator/tests/bench/figures"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

// TestHandoverOutage deletes a leader that has 10,000 keys. The baseline is TestOutage's for a deleted Pod.
func TestHandoverOutage(t *testing.T) {
	env := harness.Connect(t)
	start := func(name string, election harness.BackendOption) *outageSeries {
		return startSeries(t, env.NewBackend(t, name, election, harness.LeaderOn(env.StableNode)))
	}
	kept, baseline := start("kept", harness.KeepCache(2)), start("baseline", harness.Election(v1alpha1.ElectionKubernetes, 2))
	keys := harness.Keys{Prefix: "kept", Count: 10_000, Bytes: 1024}
	kept.Client.Fill(t, keys)
	before, fewest := kept.Client.Readable(t, keys), keys.Count
	for range outageTrials {
		outageTrial(t, func() { env.DeletePod(t, kept.leader) }, kept)
		fewest = min(fewest, kept.Client.Readable(t, keys))
	}
	if !t.Run("operator stopped", func(t *testing.T) {
		env.StopOperator(t)
		for range outageTrials {
			outageTrial(t, func() { env.DeletePod(t, baseline.leader) }, baseline)
		}
	}) {
		return
	}
	figures.Record(t, "handover_read_outage_seconds", median(kept.readGaps))
	gap := kept.takeMedian(t)
	figures.Record(t, "handover_kept_ratio", float64(fewest)/float64(before))
	figures.Record(t, "handover_outage_seconds", gap)
	figures.Record(t, "handover_outage_ratio", gap/baseline.takeMedian(t))
}

// TestHandoverScale hands a million keys over, and then has the master remove them all, which must not pass for a hang.
func TestHandoverScale(t *testing.T) {
	env := harness.Connect(t)
	backend := env.NewBackend(t, "million", harness.KeepCache(2), harness.LeaderOn(env.StableNode), harness.Capacity("2Gi"))
	series := &outageSeries{Workload: backend.StartWorkload(t)}
	owner, client := backend.NewTenant(t, "million")
	keys := harness.Keys{Prefix: "million", Count: 1_000_000, Bytes: 8}
	if taken := client.TryFill(t, keys); taken != keys.Count {
		t.Fatalf("the store took %d keys", taken)
	}

	var ratios []float64
	for range 3 {
		sender := followLog(t, env, series.WaitSettled(t))
		outageTrial(t, func() { env.DeletePod(t, series.leader) }, series)
		write := sender().between(t, "Fencing the master", "has written its last snapshot")
		restore := logLines(strings.Split(env.Kubectl(t, "logs", "-n", harness.StoreNamespace, backend.WaitServing(t).Name, "-c", leaderrender.Container), "\n")).
			between(t, "Restoring the snapshot", "Kept the cache")
		t.Logf("the master wrote for %s and restored for %s", write, restore)
		ratios = append(ratios, series.gaps[len(series.gaps)-1]/(write+restore).Seconds())
	}
	figures.Record(t, "handover_scale_seconds", series.takeMedian(t))
	figures.Record(t, "handover_scale_ratio", median(ratios))

	// After an outage the sender lives on, so its peak can be read. It has then both sent and received.
	sender := series.WaitSettled(t)
	backend.HandOver(t, func(corev1.Pod) { env.StallAPIServer(t, 9*time.Second) })
	leader := series.WaitSettled(t)
	env.RequireUndisturbed(t, sender)
	figures.Record(t, "handover_supervisor_peak_mib", supervisorMemory(t, env, sender, "VmHWM"))
	figures.Record(t, "handover_master_peak_mib", processMemory(t, env, leader, "mooncake_master", "VmHWM"))
	// An idle client loses one batch to each connection that it still has to an earlier leader.
	harness.Eventually(t, "every key to be read", func() error {
		if readable := client.Readable(t, keys); readable != keys.Count {
			return fmt.Errorf("%d keys are left", readable)
		}
		return nil
	})
	owner.Delete(t)
	owner.WaitGone(t)
	env.RequireUndisturbed(t, leader)
}

type logLines []string

// followLog returns a function that waits for the end of a leader's log, which goes with its Pod.
func followLog(t *testing.T, env *harness.Env, pod corev1.Pod) func() logLines {
	stream, err := env.Kube.CoreV1().Pods(pod.Namespace).GetLogs(pod.Name, &corev1.PodLogOptions{Container: leaderrender.Container, Follow: true}).Stream(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	whole := make(chan logLines, 1)
	go func() {
		defer stream.Close()
		var lines logLines
		for scanner := bufio.NewScanner(stream); scanner.Scan(); {
			lines = append(lines, scanner.Text())
		}
		whole <- lines
	}()
	return func() logLines { return <-whole }
}

// between returns the time from one of the supervisor's messages to another.
func (l logLines) between(t *testing.T, first, last string) time.Duration {
	t.Helper()
	when := func(message string) time.Time {
		for _, line := range l {
			stamp, _, _ := strings.Cut(strings.TrimPrefix(line, "time="), " ")
			if parsed, err := time.Parse(time.RFC3339Nano, stamp); err == nil && strings.Contains(line, message) {
				return parsed
			}
		}
		t.Fatalf("the log lacks %q", message)
		return time.Time{}
	}
	return when(last).Sub(when(first))
}

// TestDiskWrites puts the same burst, which fits in memory, under each setting of diskWrites.
func TestDiskWrites(t *testing.T) {
	env := harness.Connect(t)
	const bursts = 5
	burst := harness.Keys{Count: 400, Bytes: 64 << 10}
	putSeconds := map[v1alpha1.DiskWrites]float64{}
	for _, setting := range []v1alpha1.DiskWrites{v1alpha1.DiskWritesOnEviction, v1alpha1.DiskWritesAlways} {
		path := "/var/lib/" + harness.UniqueName("bench-disk")
		shell := func(script string) (number float64) {
			_, _ = fmt.Sscan(env.NodeExec(t, env.StableNode, "sh", "-ec", script, "sh", path), &number)
			return number
		}
		shell(`mkdir "$1"; chown 65532 "$1"`)
		t.Cleanup(func() { shell(`rm -rf "$1"`) })
		backend := env.NewBackend(t, "disk-writes", harness.Capacity("256Mi"), func(b *v1alpha1.KVCacheBackend) {
			b.Managed().DiskWrites = setting
			b.Groups()[0].LocalDisks = []v1alpha1.LocalDisk{{Path: path, Capacity: new(resource.MustParse("256Mi"))}}
		})
		binding := backend.NewPool(t, "256Mi").NewBinding(t, "burst", "256Mi")
		binding.WaitReady(t)
		client := binding.NewClient(t)
		var puts, lags []float64
		for i := range bursts {
			burst.Prefix = fmt.Sprint("burst-", i)
			started := time.Now()
			client.Fill(t, burst)
			puts, started = append(puts, time.Since(started).Seconds()), time.Now()
			harness.Eventually(t, "the burst to reach disk", func() error {
				if files := shell(`ls "$1" | grep -c meta || :`); setting == v1alpha1.DiskWritesAlways && int(files) < (i+1)*burst.Count {
					return fmt.Errorf("%v keys have", files)
				}
				return nil
			})
			lags = append(lags, time.Since(started).Seconds())
		}
		if putSeconds[setting] = median(puts); setting == v1alpha1.DiskWritesAlways {
			figures.Record(t, "disk_writes_lag_seconds", median(lags))
			figures.Record(t, "disk_writes_space_ratio", shell(`du -sk "$1"`)*1024/float64(bursts*burst.Count*burst.Bytes))
		}
	}
	figures.Record(t, "disk_writes_put_ratio", putSeconds[v1alpha1.DiskWritesAlways]/putSeconds[v1alpha1.DiskWritesOnEviction])
}
