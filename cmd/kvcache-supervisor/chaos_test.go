//go:build chaos

package main

import (
	"fmt"
	"math/rand/v2"
	"os"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/kvcache-operator/kvcache-operator/cmd/internal/logstore"
)

// Writes wait for a minute after each kill, so many stores run side by side. In each, two tenants churn at their quota
// up to the instant of each fault, and one of them is often paused across it. A third holds still, and must keep every key.
func TestKillsAndHandoversOfALogNeverCorrupt(t *testing.T) {
	const lanes = 20
	needLog(t)
	seed, total := setting(t, "CHAOS_SEED", rand.IntN(1e6)), setting(t, "CHAOS_KILLS", 20)
	var reads, rounds atomic.Int64
	t.Cleanup(func() {
		t.Logf("CHAOS_SEED=%d: %d kills and as many hand-overs; %d values were read and compared", seed, rounds.Load(), reads.Load())
	})
	for lane := range min(lanes, total) {
		t.Run(fmt.Sprint("Store", lane), func(t *testing.T) {
			s := newStore(t, "-default_kv_lease_ttl=2000")
			s.policy = "version: 1\ntenants:\n  - {name: team, quota: 16777216}\n  - {name: red, quota: 8388608}\n  - {name: blue, quota: 8388608}\n"
			time.Sleep(time.Duration(lane) * 4 * time.Second)
			leader := s.add(replicaOptions{})
			s.awaitLeader(leader)
			member, still := s.addMember(), s.addClient()
			still.fill(oldKeys)
			c := &churners{s, rand.New(rand.NewPCG(uint64(seed), uint64(lane))), member, [2]*client{s.addClientOf("red"), s.addClientOf("blue")}}
			for i, client := range c.clients {
				client.do("churn", keys{fmt.Sprint("tenant", i), 200, 32 << 10})
			}
			for range (total - lane + lanes - 1) / lanes {
				for _, fault := range []func(*replica) *replica{c.kill, c.handOver} {
					c.awaitChurn(leader)
					leader = fault(leader)
					if outcome := s.awaitLeader(leader); !outcome.Kept {
						t.Fatalf("the cache was lost: %+v", outcome)
					}
					await(t, "every still key to be read", func() bool { return still.readable(oldKeys) == oldKeys.count })
					reads.Add(int64(oldKeys.count))
				}
				rounds.Add(1)
			}
			c.awaitChurn(leader)
			reads.Add(int64(c.clients[0].do("report", keys{}) + c.clients[1].do("report", keys{})))
		})
	}
}

type churners struct {
	*store

	dice    *rand.Rand
	member  *os.Process
	clients [2]*client
}

// awaitChurn returns once this master has taken puts and evicted for a quota. A report of wrong bytes fails the test.
func (c *churners) awaitChurn(leader *replica) {
	if until := c.awaitLeader(leader).WritesWaitUntil; until != nil {
		time.Sleep(time.Until(until.Time))
	}
	await(c.t, "a tenant to be evicted", func() bool {
		time.Sleep(300 * time.Millisecond)
		return leader.metric("master_put_end_requests_total") > 40 && leader.metric(`mooncake_tenant_evict_bytes_total\{tenant_id="(?:red|blue)"\}`) > 0
	})
	time.Sleep(time.Duration(c.dice.IntN(1000)) * time.Millisecond)
	for _, client := range c.clients {
		client.do("report", keys{})
	}
}

// pause stops a client half of the time, until the returned function has given the other time to write. The
// member is stopped just before, so that the client is caught in a transfer.
func (c *churners) pause() (resume func()) {
	if c.dice.IntN(2) == 0 {
		return func() {}
	}
	process := c.clients[c.dice.IntN(2)].process
	_ = c.member.Signal(syscall.SIGSTOP)
	time.Sleep(300 * time.Millisecond)
	_, _ = process.Signal(syscall.SIGSTOP), c.member.Signal(syscall.SIGCONT)
	return func() {
		time.Sleep(time.Duration(1+c.dice.IntN(4)) * time.Second)
		_ = process.Signal(syscall.SIGCONT)
	}
}

func (c *churners) kill(leader *replica) *replica {
	defer c.pause()()
	switch c.dice.IntN(4) {
	case 0:
		c.crash(leader, func() { leader.signalChild(logstore.Program, syscall.SIGKILL) })
	case 1:
		last := *c.lease.Lease().Spec.LeaseTransitions
		leader.signal(syscall.SIGKILL)
		leader = c.restart(leader, replicaOptions{})
		await(c.t, "the next term", func() bool { return *c.lease.Lease().Spec.LeaseTransitions > last })
		c.awaitLeader(leader)
	default:
		c.killMaster(leader)
	}
	return leader
}

func (c *churners) handOver(leader *replica) *replica {
	next := c.add(replicaOptions{})
	next.awaitStandby(leader)
	defer c.pause()()
	leader.signal(syscall.SIGTERM)
	c.awaitLeader(next)
	return next
}
