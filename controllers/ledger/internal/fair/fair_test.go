package fair

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
)

const memory = 1 << 30

func randomClaims(dice *rand.Rand) []Claim {
	totals := []int64{memory / 4, memory, 4 * memory}
	claims := make([]Claim, 1+dice.IntN(12))
	for i := range claims {
		pool := dice.IntN(len(totals))
		c := Claim{Pool: fmt.Sprint(pool), PoolTotal: totals[pool], Namespace: fmt.Sprint(dice.IntN(3)), Ceiling: 1<<20 + dice.Int64N(totals[pool]/2)}
		if dice.IntN(4) == 0 {
			c.Guaranteed = dice.Int64N(c.Ceiling / 2)
		}
		if dice.IntN(3) > 0 {
			c.Usage, c.Pressed = dice.Int64N(min(c.Ceiling, memory/2)), dice.IntN(3) == 0
		}
		claims[i] = c
	}
	return claims
}

func forSeeds(t *testing.T, property func(dice *rand.Rand, claims []Claim) error) {
	t.Helper()
	for seed := range uint64(2000) {
		dice := rand.New(rand.NewPCG(seed, 0))
		claims := randomClaims(dice)
		if err := property(dice, claims); err != nil {
			t.Fatalf("seed %d: %v\n%+v\n%+v", seed, err, claims, Divide(memory, claims))
		}
	}
}

func settle(claims []Claim) []int64 {
	granted := grants(Divide(memory, claims))
	for i := range claims {
		claims[i].Grant = granted[i]
	}
	return granted
}

func TestEveryBoundHoldsWhateverWasGrantedBefore(t *testing.T) {
	forSeeds(t, func(dice *rand.Rand, claims []Claim) error {
		for i := range claims {
			claims[i].Grant = dice.Int64N(memory / 4)
		}
		shares, inPool := Divide(memory, claims), map[string]int64{}
		for i, c := range claims {
			grant := shares[i].Grant
			if inPool[c.Pool] += grant; grant < 1 || grant > c.Ceiling || inPool[c.Pool] > c.PoolTotal || shares[i].Guaranteed && grant < c.Guaranteed {
				return fmt.Errorf("claim %d gets %d", i, grant)
			}
		}
		if total := sum(grants(shares)); total > memory {
			return fmt.Errorf("the grants add up to %d", total)
		}
		return nil
	})
}

func TestNoGrantIsBelowItsUsageWhileAnotherInItsPoolLiesIdle(t *testing.T) {
	forSeeds(t, func(_ *rand.Rand, claims []Claim) error {
		granted := settle(claims)
		for i, short := range claims {
			for j, idle := range claims {
				spare := granted[j] - max(idle.need(memory), idle.Guaranteed)
				if granted[i] < short.Usage && idle.Pool == short.Pool && spare > memory/startDivisor {
					return fmt.Errorf("claim %d is short, and claim %d has %d to spare", i, j, spare)
				}
			}
		}
		return nil
	})
}

func TestSmallChangesInUsageChangeNoGrant(t *testing.T) {
	forSeeds(t, func(dice *rand.Rand, claims []Claim) error {
		before := settle(claims)
		for i := range claims {
			claims[i].Usage += dice.Int64N(claims[i].Usage/500+1) - claims[i].Usage/1000
		}
		if after := settle(claims); !slices.Equal(before, after) {
			return fmt.Errorf("the grants went from %v to %v", before, after)
		}
		return nil
	})
}

func TestIdleBindingsCostOthersAtMostTheStartingShare(t *testing.T) {
	forSeeds(t, func(dice *rand.Rand, claims []Claim) error {
		before := grants(Divide(memory, claims))
		crowded := slices.Clone(claims)
		for range 1 + dice.IntN(50) {
			crowded = append(crowded, Claim{Pool: "idle", PoolTotal: memory, Namespace: "idle", Ceiling: memory})
		}
		after := grants(Divide(memory, crowded))
		for i, c := range claims {
			if needed := min(before[i], c.need(memory)); after[i] < needed-memory/startDivisor-100 {
				return fmt.Errorf("claim %d went from %d to %d", i, before[i], after[i])
			}
		}
		return nil
	})
}

func TestMoreBindingsWinNoMoreMemory(t *testing.T) {
	busy := Claim{Pool: "a", PoolTotal: memory, Namespace: "one", Ceiling: memory, Usage: memory, Pressed: true}
	for name, rival := range map[string]Claim{"pool": {Pool: "b", Namespace: "one"}, "namespace": {Pool: "a", Namespace: "many"}} {
		many := busy
		many.Pool, many.Namespace = rival.Pool, rival.Namespace
		if got := Divide(memory, append([]Claim{busy}, slices.Repeat([]Claim{many}, 12)...))[0].Grant; got != memory/2 {
			t.Errorf("beside another %s with 12 Bindings, one gets %d", name, got)
		}
	}
}

func TestGuaranteesAreHonouredOldestFirstAndNeverLent(t *testing.T) {
	claim := func(guaranteed int64) Claim {
		return Claim{Pool: "a", PoolTotal: 1000, Ceiling: 1000, Guaranteed: guaranteed}
	}
	busy := claim(0)
	busy.Usage, busy.Pressed = 1000, true
	shares := Divide(2000, []Claim{claim(600), claim(500), claim(300), busy})
	if !shares[0].Guaranteed || shares[1].Guaranteed || !shares[2].Guaranteed || shares[0].Grant != 600 || shares[2].Grant != 300 {
		t.Errorf("the shares are %+v", shares)
	}
}

func TestMemoryThatNobodyDemandsGoesTowardTheCeilings(t *testing.T) {
	claims := []Claim{{Pool: "a", PoolTotal: memory, Ceiling: memory / 8}, {Pool: "a", PoolTotal: memory, Ceiling: memory / 4}}
	settle(claims)
	claims[1].Ceiling = memory
	if got := settle(claims); !slices.Equal(got, []int64{memory / 8, memory * 7 / 8}) {
		t.Errorf("the grants are %v", got)
	}
}
