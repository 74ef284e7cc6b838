//go:build e2e

package main

import (
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/kvcache-operator/kvcache-operator/cmd/internal/logstore"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

func newLoggedStore(t *testing.T, flags ...string) *store {
	needLog(t)
	return newStore(t, flags...)
}

// requireOldKeys waits for no write.
func (s *store) requireOldKeys(outcome v1alpha1.HandoverStatus, c *client) {
	s.t.Helper()
	if right := c.readable(oldKeys); !outcome.Kept || right != oldKeys.count {
		s.t.Fatalf("%d keys can be read after %+v", right, outcome)
	}
}

// filledAndLogged gives the last put the time to reach the log.
func (s *store) filledAndLogged(o replicaOptions) (*replica, *client) {
	s.t.Helper()
	leader, c := s.filled(o)
	time.Sleep(time.Second)
	return leader, c
}

func TestLogOutlivesEachOfItsProcesses(t *testing.T) {
	t.Parallel()
	for _, program := range []string{"mooncake_master", logstore.Program} {
		t.Run(program, func(t *testing.T) {
			s := newLoggedStore(t)
			leader, c := s.filledAndLogged(replicaOptions{})
			s.add(replicaOptions{}).awaitStandby(leader)
			for _, signal := range []syscall.Signal{syscall.SIGKILL, syscall.SIGSTOP} {
				outcome := s.crash(leader, func() { leader.signalChild(program, signal) })
				if s.requireOldKeys(outcome, c); !strings.Contains(outcome.Message, "the master ended") {
					t.Errorf("the crash is not named: %+v", outcome)
				}
			}
		})
	}
}

func TestLogOutlivesItsContainerAtEachStepOfARecovery(t *testing.T) {
	t.Parallel()
	for step, reason := range map[string]string{
		"has left its log": kept, "Asking the last leader": "PredecessorLost", "Sending the snapshot": "PredecessorLost",
		"Receiving the snapshot": "PredecessorLost", "Restoring the snapshot": kept, "Kept the cache": kept,
	} {
		t.Run(step, func(t *testing.T) {
			s := newLoggedStore(t)
			leader, c := s.filledAndLogged(at(step, syscall.SIGKILL))
			leader.signalChild("mooncake_master", syscall.SIGKILL)
			leader.awaitExit()
			last := *s.lease.Lease().Spec.LeaseTransitions
			leader = s.restart(leader, replicaOptions{})
			await(t, "the next term", func() bool { return *s.lease.Lease().Spec.LeaseTransitions > last })
			if reason == kept {
				s.requireOldKeys(s.awaitLeader(leader), c)
			} else {
				s.requireOutcome(leader, c, reason)
			}
		})
	}
}

func TestLogStandbyWaitsForTheLogOfAContainerThatIsSlowToRestart(t *testing.T) {
	s := newLoggedStore(t)
	leader, c := s.filledAndLogged(replicaOptions{})
	standby := s.add(replicaOptions{})
	leader.signal(syscall.SIGKILL)
	standby.awaitLog("Asking for the snapshot again")
	s.restart(leader, replicaOptions{})
	s.requireOldKeys(s.awaitLeader(standby), c)
}

func TestLogIsVoidAfterAReboot(t *testing.T) {
	s := newLoggedStore(t)
	leader, c := s.filled(replicaOptions{})
	leader.signal(syscall.SIGKILL)
	leader.awaitExit()
	boot, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	will := strings.TrimPrefix(leader.termFiles("will.json")[0], leader.dir)
	leader.write(will, strings.Replace(leader.read(will), strings.TrimSpace(string(boot)), "an earlier boot", 1))
	leader = s.restart(leader, replicaOptions{})
	leader.awaitLog("Starting with an empty cache")
	await(t, "the new report", func() bool { return s.awaitLeader(leader).Reason != "NoPredecessor" })
	s.requireOutcome(leader, c, "SnapshotInvalid")
}

func TestLogIsVoidOnceAnotherMasterHasServed(t *testing.T) {
	s := newLoggedStore(t)
	leader, c := s.filled(replicaOptions{})
	leader.signal(syscall.SIGKILL)
	between := s.add(replicaOptions{noHandover: true})
	c.fill(keys{"usurper", oldKeys.count, oldKeys.size})
	between.signal(syscall.SIGTERM)
	between.awaitExit()
	s.requireOutcome(s.restart(leader, replicaOptions{}), c, "NoPredecessor")
}

func TestLogMasterThatKeepsDyingOnItsLogStartsEmptyAndThenGivesUp(t *testing.T) {
	s := newLoggedStore(t)
	leader, c := s.filledAndLogged(replicaOptions{})
	for range 3 {
		s.requireOldKeys(s.killMaster(leader), c)
	}
	s.killMaster(leader)
	s.requireOutcome(leader, c, v1alpha1.ReasonCrashLoop)
	leader.signalChild("mooncake_master", syscall.SIGKILL)
	if code := leader.awaitExit(); code != 128+int(syscall.SIGKILL) {
		t.Errorf("the supervisor exited with %d", code)
	}
}

func TestLogPutThatTheLogLacksDamagesNothing(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*store, *replica) *replica{
		"crash":     func(s *store, leader *replica) *replica { s.killMaster(leader); return leader },
		"hand-over": func(s *store, leader *replica) *replica { return s.handOver(leader, replicaOptions{}) },
		"both": func(s *store, leader *replica) *replica {
			s.killMaster(leader)
			return s.handOver(leader, replicaOptions{})
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newLoggedStore(t)
			leader := s.add(replicaOptions{})
			s.awaitLeader(leader)
			member, c := s.addMember(), s.addClient()
			c.fill(oldKeys)
			writer := s.stopMidPut(leader, member)
			outcome := s.awaitLeader(end(s, leader))
			s.requireOldKeys(outcome, c)

			// These would take the unfinished put's memory.
			crowd := keys{"crowd", 32, 1 << 20}
			taken := c.do("put", crowd)
			_ = writer.process.Signal(syscall.SIGCONT)
			writer.finish()
			if c.readable(crowd); taken > 0 || outcome.WritesWaitUntil == nil {
				t.Fatalf("%d puts were taken after %+v", taken, outcome)
			}
			time.Sleep(time.Until(outcome.WritesWaitUntil.Time))
			if taken, right := c.do("put", crowd), c.readable(crowd); taken != crowd.count || right != crowd.count {
				t.Errorf("after the wait, %d puts were taken and %d can be read", taken, right)
			}
			s.requireOldKeys(outcome, c)
		})
	}
}

func TestLogOrderlyHandoverOfALogKeepsQuotasAndLeasesAndStopsNoWrite(t *testing.T) {
	s := newLoggedStore(t, "-default_kv_lease_ttl=60000")
	leader, c := s.filled(replicaOptions{})
	if status, answer := leader.admin(http.MethodPut, "/api/v1/tenant_quotas?tenant_id=late", `{"requested_quota_bytes":1048576}`); status != http.StatusOK {
		t.Fatalf("adding a tenant: %d %s", status, answer)
	}
	c.do("churn", keys{"busy", 100, 4096})
	leader = s.handOver(leader, replicaOptions{})
	if outcome := s.awaitLeader(leader); outcome.WritesWaitUntil != nil || outcome.Keys < int64(oldKeys.count) {
		t.Errorf("the successor reports %+v", outcome)
	}
	// A reader may still hold the last master's lease on any of them.
	c.fill(newKeys)
	if removed := c.do("release", oldKeys); removed > 0 {
		t.Errorf("%d keys had no lease", removed)
	}
	if _, quotas := leader.get("/api/v1/tenant_quotas"); !strings.Contains(quotas, `"late"`) {
		t.Errorf("the quotas are %s", quotas)
	}
}

func TestLogMasterIsPromotedOnlyOnce(t *testing.T) {
	s := newLoggedStore(t)
	leader, c := s.filledAndLogged(replicaOptions{})
	first := leader.children("mooncake_master")[0]
	_ = syscall.Kill(first, syscall.SIGSTOP)
	time.Sleep(2 * logstore.LeaderLeaseSeconds * time.Second)
	_ = syscall.Kill(first, syscall.SIGCONT)
	time.Sleep(2 * time.Second)
	// The trial at the start has logged the other.
	if promotions := strings.Count(leader.read("stderr"), "WATCHING -> PROMOTING (event: PROMOTE)") / 2; c.readable(oldKeys) != oldKeys.count || promotions != 2 {
		t.Fatalf("after a pause longer than its lease, there have been %d promotions", promotions)
	}

	s.requireOldKeys(s.crash(leader, func() {
		_ = syscall.Kill(first, syscall.SIGKILL)
		await(t, "the next master to warm up", func() bool { return strings.Count(leader.read("stderr"), "Entering warmup phase") == 3 })
		leader.signalChild("mooncake_master", syscall.SIGKILL)
	}), c)
	leader.awaitLog("Trying the log once more")
}

func TestLogMemberThatDiesWithItsLeaderLeavesNoKeysBehind(t *testing.T) {
	s := newLoggedStore(t)
	leader := s.add(replicaOptions{})
	s.awaitLeader(leader)
	member, c := s.addMember(), s.addClient()
	c.fill(oldKeys)
	_ = member.Kill()
	leader = s.handOver(leader, replicaOptions{})
	leader.awaitMetric("master_key_count", 0)
	leader.awaitMetric(`mooncake_tenant_quota_charged_bytes\{tenant_id="team"\}`, 0)

	// It returns, as always under a new name, and the same keys can be put and restored.
	s.addMember()
	c.fill(oldKeys)
	s.requireOldKeys(s.awaitLeader(s.handOver(leader, replicaOptions{})), c)
}

// Such a put can succeed and store nothing, since the key stays until the log has its removal. That is a miss, and the next put mends it.
func TestLogPutStraightAfterARemovalLeavesAKeyThatCanBePutAgain(t *testing.T) {
	s := newLoggedStore(t)
	leader, c := s.filled(replicaOptions{})
	leader.signalChild(logstore.Program, syscall.SIGSTOP)
	c.do("remove", oldKeys)
	c.do("put", oldKeys)
	leader.signalChild(logstore.Program, syscall.SIGCONT)
	await(t, "every key to be back", func() bool { return c.do("put", oldKeys) == oldKeys.count && c.readable(oldKeys) == oldKeys.count })
	s.requireOldKeys(s.awaitLeader(s.handOver(leader, replicaOptions{})), c)
}

func TestLogThatWasPrunedRestoresElsewhere(t *testing.T) {
	s := newLoggedStore(t)
	leader, c := s.filled(replicaOptions{template: "first"})
	// Long names fill a log quickly. The second pruning drops the old keys' entries.
	filler := keys{strings.Repeat("long", 250), 2000, 64}
	await(t, "two prunings", func() bool {
		c.do("stream", filler)
		c.do("remove", filler)
		return strings.Count(leader.read("stderr"), "Pruned the log") >= 2
	})
	leader = s.handOver(leader, replicaOptions{template: "second"})
	leader.awaitLog("Restored a trial snapshot")
	if floor := leader.metric("ha_snapshot_compaction_floor"); floor <= 0 {
		t.Errorf("the log still begins at %v", floor)
	}
	s.requireOutcome(leader, c, kept)
}

func TestLogHasEveryKeyOfALongBatch(t *testing.T) {
	s := newLoggedStore(t)
	s.memberBytes = 512 << 20
	leader, c := s.filled(replicaOptions{})
	batch := keys{strings.Repeat("name", 99), 3000, 64}
	leader.signalChild(logstore.Program, syscall.SIGSTOP)
	taken := c.do("stream", batch)
	leader.signalChild(logstore.Program, syscall.SIGCONT)
	outcome := s.awaitLeader(s.handOver(leader, replicaOptions{}))
	if right := c.readable(batch); taken != batch.count || right != batch.count {
		t.Errorf("of %d keys, %d can be read after %+v", taken, right, outcome)
	}
}

func TestLogLeavesOutANameThatIsTooLongAndNothingElse(t *testing.T) {
	s := newLoggedStore(t)
	leader, c := s.filled(replicaOptions{})
	long := keys{strings.Repeat("k", 5<<10), 10, 64}
	c.fill(long)
	c.fill(newKeys)
	outcome := s.awaitLeader(s.handOver(leader, replicaOptions{}))
	if s.requireOldKeys(outcome, c); c.readable(newKeys) != newKeys.count || c.readable(long) != 0 || outcome.WritesWaitUntil == nil {
		t.Errorf("the successor reports %+v", outcome)
	}
}

func TestLogThatCannotBeWrittenEndsItsMaster(t *testing.T) {
	s := newLoggedStore(t)
	leader, c := s.filledAndLogged(replicaOptions{})
	s.requireOldKeys(s.crash(leader, func() {
		// Together these names are more than the master can send.
		leader.signalChild(logstore.Program, syscall.SIGSTOP)
		c.do("stream", keys{strings.Repeat("k", 3<<10), 1000, 64})
		leader.signalChild(logstore.Program, syscall.SIGCONT)
	}), c)
}

func TestLogRefusesAWriteInWordsAndFailsNoReadBesideIt(t *testing.T) {
	s := newLoggedStore(t)
	leader, c := s.filledAndLogged(replicaOptions{})
	s.requireOldKeys(s.killMaster(leader), c)
	for range 4 {
		c.do("churn", newKeys)
	}
	before, _ := os.ReadFile(c.log)
	for end := time.Now().Add(2 * time.Second); time.Now().Before(end); {
		if right := c.do("get", oldKeys); right != oldKeys.count {
			t.Fatalf("%d keys can be read", right)
		}
	}
	if after, _ := os.ReadFile(c.log); !strings.Contains(string(after[len(before):]), "takes no writes until") {
		t.Errorf("the client has logged:\n%s", after[len(before):])
	}
}
