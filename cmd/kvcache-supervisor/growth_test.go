//go:build bench

package main

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/kvcache-operator/kvcache-operator/cmd/internal/logstore"
	"github.com/kvcache-operator/kvcache-operator/tests/bench/figures"
)

// usage is in MiB. log counts the files and the etcd's memory, and pod the memory of all of the leader's processes.
type usage struct{ disk, log, pod float64 }

// resident leaves out the pages of files, which the kernel can take back.
func resident(pids ...int) (mebibytes float64) {
	for _, pid := range pids {
		if process, err := procfs.NewProc(pid); err == nil {
			status, _ := process.NewStatus()
			mebibytes += float64(status.RssAnon) / (1 << 20)
		}
	}
	return mebibytes
}

func (r *replica) usage() (u usage) {
	_ = filepath.Walk(r.path("snapshots"), func(_ string, file fs.FileInfo, err error) error {
		if err == nil {
			u.disk += float64(file.Size()) / (1 << 20)
		}
		return nil
	})
	etcd := resident(r.children(logstore.Program)...)
	u.log, u.pod = u.disk+etcd, etcd+resident(append(r.children("mooncake_master"), r.cmd.Process.Pid)...)
	return u
}

// watchUsage returns a function that gives the peaks so far.
func (r *replica) watchUsage() func() usage {
	var mu sync.Mutex
	var peak usage
	go func() {
		for ; r.t.Context().Err() == nil; time.Sleep(500 * time.Millisecond) {
			now := r.usage()
			mu.Lock()
			peak = usage{max(peak.disk, now.disk), max(peak.log, now.log), max(peak.pod, now.pod)}
			mu.Unlock()
		}
	}()
	return func() usage {
		mu.Lock()
		defer mu.Unlock()
		return peak
	}
}

// TestLogGrowth fills a tenant, and then keeps it at its quota with new keys, whose names are as long as an engine's.
// LOG_KEYS, LOG_RATE and LOG_SECONDS make it the long trial, whose figures get the number of keys as a suffix.
func TestLogGrowth(t *testing.T) {
	const usualKeys, valueBytes = 20_000, 64
	count, rate, seconds := setting(t, "LOG_KEYS", usualKeys), setting(t, "LOG_RATE", 1000), setting(t, "LOG_SECONDS", 600)
	record := func(key string, value float64) {
		if count != usualKeys {
			key = fmt.Sprint(key, "_", count)
		}
		figures.Record(t, key, value)
	}
	needLog(t)
	s := newStore(t, "-default_kv_lease_ttl=2000")
	// Eviction holds a tenant between 85% and 90% of its quota.
	s.policy, s.memberBytes = fmt.Sprintf("version: 1\ntenants:\n  - {name: %s, quota: %d}\n", tenant, count*valueBytes*100/85), 2<<30
	leader := s.add(replicaOptions{})
	s.awaitLeader(leader)
	s.addMember()
	c, peak, puts, reads := s.addClient(), leader.watchUsage(), 0, 0
	c.fill(keys{"probe", 1, valueBytes})
	run := func(number int) keys {
		return keys{fmt.Sprintf("%s-%d", strings.Repeat("0123456789", 12), number), rate, valueBytes}
	}
	runs := count / rate
	for number := range runs {
		await(t, "the store to fill", func() bool { return c.do("stream", run(number)) == rate })
	}

	var early usage
	for second, began := 1, time.Now(); second <= seconds; second, runs = second+1, runs+1 {
		time.Sleep(time.Until(began.Add(time.Duration(second) * time.Second)))
		puts += c.do("stream", run(runs))
		sample := run(runs - rand.IntN(count/rate))
		sample.count = 50
		reads += max(c.do("scan", sample), 0)
		if second%(seconds/10) == 0 {
			t.Logf("after %d puts, with %.0f keys: now %.0f, at most %.0f", puts, leader.metric("master_key_count"), leader.usage(), peak())
		}
		if second == seconds/10 {
			early = peak()
		}
	}
	late := peak()
	record("log_growth_ratio", late.log/early.log)
	record("log_disk_peak_mib", late.disk)
	record("log_leader_peak_mib", late.pod)

	readable := func() (right int) {
		for number := max(0, runs-2*count/rate); number < runs; number += max(1, count/rate/100) {
			await(t, "a master answers", func() bool { got := c.do("scan", run(number)); right += max(got, 0); return got >= 0 })
		}
		return right
	}
	time.Sleep(5 * time.Second) // Eviction comes to rest.
	before, killed := readable(), s.killMaster(leader)
	after := readable()
	if !killed.Kept || after == 0 {
		t.Fatalf("%d keys of a sample could be read before a kill, and %d after %+v", before, after, killed)
	}
	handed := s.awaitLeader(s.handOver(leader, replicaOptions{}))
	if last := readable(); last != after {
		t.Fatalf("%d keys of a sample could be read before a hand-over, and %d after it", after, last)
	}
	t.Logf("%d reads were right under churn, and %d of %d keys after each restore; %d prunings", reads, after, killed.Keys, strings.Count(leader.read("stderr"), "Pruned the log"))
	record("log_kept_ratio", float64(after)/float64(before))
	record("log_crash_seconds", killed.Duration.Seconds())
	record("log_handover_seconds", handed.Duration.Seconds())
}
