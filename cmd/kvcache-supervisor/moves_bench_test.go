//go:build bench

package main

import (
	"testing"

	"github.com/kvcache-operator/kvcache-operator/tests/bench/figures"
)

// TestMoverMemory compares the mover's peak for a member's keys with that for ten times as many.
func TestMoverMemory(t *testing.T) {
	s := newStore(t)
	s.memberBytes = 512 << 20
	s.awaitLeader(s.add(replicaOptions{}))
	source, c := s.addMovers(1)[0], s.addClient()
	var peaks []float64
	for _, count := range []int{5_000, 50_000} {
		all := keys{"a-name-that-is-as-long-as-an-engine's-with-its-model-its-ranks-and-the-digest-of-its-tokens", count, 4096}
		await(t, "the puts", func() bool { return c.do("stream", all) == count })
		target, peak := s.addMovers(1)[0], 0.0
		// Those that have just been read need the listing.
		c.do("scan", keys{all.prefix, count / 2, all.size})
		source.sweep = []string{tenant}
		await(t, "the move ends", source.step)
		if mover, found := source.mover(); found {
			status, _ := mover.NewStatus()
			peak = float64(status.VmHWM) / (1 << 20)
		}
		progress := source.leave()
		if kept := c.do("scan", all); kept != count || peak == 0 {
			t.Fatalf("%d of %d keys are left after %+v", kept, count, progress)
		}
		t.Logf("%d keys took %.0f MiB", count, peak)
		peaks, source = append(peaks, peak), target
	}
	figures.Record(t, "move_memory_mib", peaks[1])
	figures.Record(t, "move_memory_ratio", peaks[1]/peaks[0])
}
