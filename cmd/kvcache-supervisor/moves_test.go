//go:build e2e

package main

import (
	"fmt"
	"net/http"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
)

// These make several batches, so a fault meets keys both in one and after it.
var movingKeys = keys{"moving", 300, 64 << 10}

// moving is a member that holds all of a store's keys, and an empty one beside it.
type moving struct {
	*store

	leader         *replica
	client         *client
	source, target *member
}

func (s *store) readyToMove(k keys) *moving {
	m := &moving{store: s, leader: s.add(replicaOptions{})}
	s.awaitLeader(m.leader)
	m.source, m.client = s.addMovers(1)[0], s.addClient()
	m.client.fill(k)
	m.target = s.addMovers(1)[0]
	return m
}

func (m *moving) requireReadable(k keys, want int) {
	m.t.Helper()
	if got := m.client.readable(k); got != want {
		m.t.Errorf("%d of the keys %s can be read, want %d", got, k.prefix, want)
	}
}

func TestRealMoveKeepsKeysThatAreReadThroughoutAndMissesNone(t *testing.T) {
	s := newStore(t)
	s.policy = quotaPolicy + "  - {name: other, quota: 1073741824}\n"
	// The largest value is longer than the mover's buffer.
	m, other, large := s.readyToMove(keys{"first", 1, 64}), s.addClientOf("other"), keys{"großer wert \"", 1, 20 << 20}
	m.source.leave()
	m.source, m.target = m.target, nil
	m.client.fill(movingKeys)
	other.fill(large)
	s.addMovers(1)
	m.source.sweep = []string{tenant, "other", "unknown"}
	await(t, "the move ends", func() bool {
		m.requireReadable(movingKeys, movingKeys.count)
		return m.source.step()
	})
	if progress := m.source.leave(); progress.MovedKeys != int64(movingKeys.count)+2 || progress.DroppedKeys > 0 {
		t.Errorf("the member reports %+v", progress)
	}
	m.requireReadable(movingKeys, movingKeys.count)
	if other.readable(large) != 1 {
		t.Error("the other tenant's key is lost")
	}
}

func TestRealMoveFailsSafe(t *testing.T) {
	t.Parallel()
	// Each fault strikes while bytes wait for a stopped target. It returns how many keys must be left, or -1 for any number.
	all := movingKeys.count
	for name, fault := range map[string]func(m *moving, mover procfs.Proc) int{
		"the mover is killed": func(m *moving, mover procfs.Proc) int {
			_ = syscall.Kill(mover.PID, syscall.SIGKILL)
			m.target.signalAll(syscall.SIGCONT)
			m.source.leave()
			return all
		},
		"the mover is stopped": func(m *moving, mover procfs.Proc) int {
			_ = syscall.Kill(mover.PID, syscall.SIGSTOP)
			m.target.signalAll(syscall.SIGCONT)
			await(m.t, "its timer ends it", func() bool { return !running(mover.PID) })
			m.source.leave()
			return all
		},
		"the source is killed": func(m *moving, _ procfs.Proc) int {
			m.source.signalAll(syscall.SIGKILL)
			m.target.signalAll(syscall.SIGCONT)
			m.leader.awaitMetric("master_total_capacity_bytes", 64<<20)
			return -1
		},
		"the target is killed": func(m *moving, _ procfs.Proc) int {
			m.target.signalAll(syscall.SIGKILL)
			m.addMovers(1)
			m.source.leave()
			return all
		},
		"the leader is killed": func(m *moving, _ procfs.Proc) int {
			m.leader.signal(syscall.SIGKILL)
			m.leader = m.restart(m.leader, replicaOptions{})
			m.target.signalAll(syscall.SIGCONT)
			if m.awaitLeader(m.leader); !logs() {
				return 0
			}
			m.source.leave()
			return all
		},
		"the leader hands over": func(m *moving, _ procfs.Proc) int {
			next := m.add(replicaOptions{})
			m.leader.signal(syscall.SIGTERM)
			// A log's leader waits for the move, and the operator keeps the member mounted for a snapshot's.
			if !logs() {
				await(m.t, "the hand-over", func() bool { m.source.progress(); return next.serves() })
			}
			m.target.signalAll(syscall.SIGCONT)
			m.source.leave()
			if outcome := m.awaitLeader(next); !outcome.Kept || outcome.WritesWaitUntil != nil {
				m.t.Errorf("the successor reports %+v", outcome)
			}
			return all
		},
		"the tenant is emptied": func(m *moving, _ procfs.Proc) int {
			empty := func() { m.leader.admin(http.MethodPost, "/api/v1/remove_all?tenant_id="+tenant, "") }
			empty()
			m.target.signalAll(syscall.SIGCONT)
			await(m.t, "the keys in mid-move to go too", func() bool { empty(); return m.leader.metric("master_key_count") == 0 })
			m.source.leave()
			return 0
		},
	} {
		t.Run(name, func(t *testing.T) {
			m := newStore(t).readyToMove(movingKeys)
			want := fault(m, m.source.catchCopying(m.target))
			// These land on any memory that was wrongly set free.
			m.client.fill(newKeys)
			if got := m.client.readable(movingKeys); got != want && want >= 0 {
				t.Errorf("%d keys can be read, want %d", got, want)
			}
			m.requireReadable(newKeys, newKeys.count)
		})
	}
}

func TestRealMoveTakesNoTenantPastItsQuota(t *testing.T) {
	s := newStore(t)
	quota := movingKeys.count * movingKeys.size
	s.policy = fmt.Sprintf("version: 1\ntenants:\n  - {name: %s, quota: %d}\n", tenant, quota)
	m := s.readyToMove(movingKeys)
	// From 0.3.14 the leader evicts down to 85% by itself. Before, the mover drops one key to make room.
	least := map[bool]int{true: movingKeys.count * 80 / 100, false: movingKeys.count - 1}[logs()]
	await(t, "the move ends", func() bool {
		if charged := m.leader.metric(`mooncake_tenant_quota_charged_bytes\{tenant_id="team"\}`); charged <= 0 || charged > float64(quota) {
			t.Fatalf("the tenant is charged %.0f of its %d", charged, quota)
		}
		return m.source.step()
	})
	progress := m.source.leave()
	if kept := m.client.readable(movingKeys); kept < least || !logs() && int64(kept)+progress.DroppedKeys != int64(movingKeys.count) {
		t.Errorf("%d keys are left after %+v", kept, progress)
	}
}

func TestSnapshotHandoverWaitsForTheSpaceOfMovedKeys(t *testing.T) {
	needSnapshots(t)
	m := newStore(t, "-put_start_discard_timeout_sec=19", "-put_start_release_timeout_sec=20").readyToMove(movingKeys)
	m.source.leave()
	m.handOver(m.leader, replicaOptions{})
	m.leader.awaitLog("Serving on until a snapshot can be written")
	m.requireReadable(movingKeys, movingKeys.count)
}

func TestRealMemberWithNoOperatorStopsAllTheSame(t *testing.T) {
	m := newStore(t).readyToMove(oldKeys)
	began := time.Now()
	_ = m.source.Signal(syscall.SIGTERM)
	m.leader.awaitMetric("master_total_capacity_bytes", 64<<20)
	if waited := time.Since(began); waited < 20*time.Second {
		t.Errorf("it gave the operator only %s", waited)
	}
}
