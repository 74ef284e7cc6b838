//go:build chaos

package main

import (
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
)

// In each store, two tenants churn at their quota while one member after another leaves and comes back. A third is read
// throughout, and must keep every key. Every third move has a fault.
func TestMovesNeverCorrupt(t *testing.T) {
	const lanes = 6
	seed, total := setting(t, "CHAOS_SEED", rand.IntN(1e6)), setting(t, "CHAOS_MOVES", 30)
	var reads, moves, moved atomic.Int64
	t.Cleanup(func() {
		t.Logf("CHAOS_SEED=%d: %d moves of %d keys in all; %d values were read and compared", seed, moves.Load(), moved.Load(), reads.Load())
	})
	for lane := range min(lanes, total) {
		t.Run(fmt.Sprint("Store", lane), func(t *testing.T) {
			s, dice := newStore(t, "-default_kv_lease_ttl=2000"), rand.New(rand.NewPCG(uint64(seed), uint64(lane)))
			s.policy = "version: 1\ntenants:\n  - {name: team, quota: 16777216}\n  - {name: red, quota: 8388608}\n  - {name: blue, quota: 8388608}\n"
			s.ownAddresses = true
			s.awaitLeader(s.add(replicaOptions{}))
			members, still := s.addMovers(2), s.addClient()
			still.fill(oldKeys)
			churners := []*client{s.addClientOf("red"), s.addClientOf("blue")}
			for i, client := range churners {
				client.do("churn", keys{fmt.Sprint("tenant", i), 200, 32 << 10})
			}
			for round := range (total - lane + lanes - 1) / lanes {
				source, target := members[round%2], members[1-round%2]
				source.sweep = []string{tenant, "red", "blue"}
				if dice.IntN(3) == 0 {
					source.suffer(dice, target, churners[dice.IntN(2)])
				}
				moved.Add(source.leave().MovedKeys)
				await(t, "every still key to be read", func() bool { return still.readable(oldKeys) == oldKeys.count })
				// Some come back as after an uncordon, and some are replaced. None restarts so often that its ports come round.
				if round%5 == 4 {
					source.signalAll(syscall.SIGKILL)
					members[round%2] = s.addMovers(1)[0]
				} else {
					source.order(mooncake.Order{Action: mooncake.ActionResume})
					source.await(mooncake.MemberMounted)
				}
				churners[round%2].do("report", keys{})
				reads.Add(int64(oldKeys.count))
				moves.Add(1)
			}
			reads.Add(int64(churners[0].do("report", keys{}) + churners[1].do("report", keys{})))
		})
	}
}

// suffer stops the target in mid-move, and then kills the mover, or pauses it or a client for a while.
func (m *member) suffer(dice *rand.Rand, target *member, c *client) {
	victim, signal := m.catchCopying(target).PID, syscall.SIGSTOP
	switch dice.IntN(3) {
	case 0:
		signal = syscall.SIGKILL
	case 1:
		victim = c.process.Pid
	}
	_ = syscall.Kill(victim, signal)
	target.signalAll(syscall.SIGCONT)
	time.Sleep(time.Duration(1+dice.IntN(4)) * time.Second)
	if signal == syscall.SIGSTOP {
		_ = syscall.Kill(victim, syscall.SIGCONT)
	}
}
