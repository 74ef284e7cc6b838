//go:build chaos

// Package chaos injects seeded faults into a real store while two tenants write. Run it with make chaos.
package chaos

import (
	"cmp"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

func TestChaosNeverCorruptsAndAlwaysRecovers(t *testing.T) {
	seed, duration := settings(t)
	t.Logf("seed %d, for %s", seed, duration)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("to draw the same faults again: make chaos CHAOS_SEED=%d CHAOS_DURATION=%s", seed, duration)
		}
	})
	dice := rand.New(rand.NewPCG(seed, 0))
	store := newStore(t, harness.Connect(t), dice)
	deck := deck{dice: dice, all: chosenFaults(t)}

	for number, end := 1, time.Now().Add(duration); time.Now().Before(end) && !t.Failed(); number++ {
		round, started := store.newRound(t), time.Now()
		for _, fault := range deck.draw(1 + dice.IntN(2)) {
			t.Logf("%s round %d: %s: %s", time.Now().Format(time.TimeOnly), number, fault.name, fault.inject(round))
			round.faults++
		}
		store.awaitRecovery(t)
		round.requireNoOtherRestart()
		t.Logf("recovered %s after the round began", time.Since(started).Round(time.Second))
	}
	store.requireQuiet(t)
}

func settings(t *testing.T) (uint64, time.Duration) {
	seed, err := strconv.ParseUint(cmp.Or(os.Getenv("CHAOS_SEED"), strconv.Itoa(rand.IntN(1e6))), 10, 64)
	if err != nil {
		t.Fatalf("CHAOS_SEED: %v", err)
	}
	duration, err := time.ParseDuration(cmp.Or(os.Getenv("CHAOS_DURATION"), "10m"))
	if err != nil || duration <= 0 {
		t.Fatalf("CHAOS_DURATION is %q, and must be a positive duration such as 90s", os.Getenv("CHAOS_DURATION"))
	}
	return seed, duration
}

// chosenFaults narrows the faults to those that CHAOS_FAULTS lists, if it lists any.
func chosenFaults(t *testing.T) (chosen []fault) {
	byName, names := map[string]fault{}, []string{}
	for _, fault := range faults {
		byName[fault.name], names = fault, append(names, fault.name)
	}
	for name := range strings.SplitSeq(cmp.Or(os.Getenv("CHAOS_FAULTS"), strings.Join(names, ",")), ",") {
		fault, ok := byName[name]
		if !ok {
			t.Fatalf("CHAOS_FAULTS names %q, which is none of %v", name, names)
		}
		chosen = append(chosen, fault)
	}
	return chosen
}

// deck deals every fault once before it deals any again, so that a short run is varied too.
type deck struct {
	dice      *rand.Rand
	all, left []fault
}

func (d *deck) draw(count int) (hand []fault) {
	for range count {
		if len(d.left) == 0 {
			for _, i := range d.dice.Perm(len(d.all)) {
				d.left = append(d.left, d.all[i])
			}
		}
		hand, d.left = append(hand, d.left[0]), d.left[1:]
	}
	return hand
}
