package election_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/election"
)

// withPair runs a scenario in which a leads and b stands by. Sleeping advances a simulated clock.
func withPair(t *testing.T, scenario func(t *testing.T, w *world, a, b *replica)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		w := newWorld()
		defer w.stop()
		a := w.join("a")
		synctest.Wait()
		b := w.join("b")
		time.Sleep(5 * time.Second)
		scenario(t, w, a, b)
	})
}

// expect checks who leads alone, and for which causes terms have ended.
func expect(t *testing.T, w *world, want string, causes ...error) {
	t.Helper()
	leader, overlaps, endings := w.state()
	if leader != want || overlaps != 0 || len(endings) != len(causes) {
		t.Fatalf("leader %q, %d overlaps, ended terms %v; want %q, none, %v", leader, overlaps, endings, want, causes)
	}
	for i, cause := range causes {
		if !errors.Is(endings[i], cause) {
			t.Fatalf("term %d ended with %v, want %v", i, endings[i], cause)
		}
	}
}

func TestAStallOfFiveSecondsEndsNoTermWheneverItBegins(t *testing.T) {
	for offset := time.Duration(0); offset <= time.Second; offset += 50 * time.Millisecond {
		withPair(t, func(t *testing.T, w *world, a, b *replica) {
			time.Sleep(offset)
			a.stall(5 * time.Second)
			b.stall(5 * time.Second)
			time.Sleep(time.Minute)
			expect(t, w, "a")
		})
	}
}

func TestACutOffLeaderStopsBeforeTheStandbyWins(t *testing.T) {
	withPair(t, func(t *testing.T, w *world, a, _ *replica) {
		a.stall(time.Hour)
		time.Sleep(election.LeaseDuration + 1500*time.Millisecond)
		expect(t, w, "b", election.ErrNotRenewed)
	})
}

func TestALateAnswerDoesNotStretchTheTerm(t *testing.T) {
	withPair(t, func(t *testing.T, w *world, a, _ *replica) {
		a.delayAnswers(2900 * time.Millisecond)
		time.Sleep(10 * time.Second)
		a.stall(time.Hour)
		time.Sleep(time.Minute)
		expect(t, w, "b", election.ErrNotRenewed)
	})
}

func TestAStoppedLeaderHandsOverWithinASecondOfItsMastersEnd(t *testing.T) {
	withPair(t, func(t *testing.T, w *world, a, _ *replica) {
		a.stop()
		time.Sleep(timeToKill + time.Second)
		if leader, overlaps, _ := w.state(); leader != "b" || overlaps != 0 {
			t.Fatalf("leader %q after %d overlaps, want b after none", leader, overlaps)
		}
	})
}

func TestAStoppedStandbyLeavesTheLeaseAlone(t *testing.T) {
	withPair(t, func(t *testing.T, w *world, _, b *replica) {
		b.stop()
		synctest.Wait()
		if holder, _ := w.server.Holder(); holder != "a" {
			t.Fatalf("the holder is %q, want a", holder)
		}
	})
}

func TestALeaderPutsADeletedLeaseBackAndKeepsItsTerm(t *testing.T) {
	withPair(t, func(t *testing.T, w *world, _, _ *replica) {
		_, before := w.server.Holder()
		time.Sleep(100 * time.Millisecond)
		w.server.Delete()
		w.join("newcomer")
		time.Sleep(time.Minute)
		expect(t, w, "a")
		if holder, after := w.server.Holder(); holder != "a" || after != before {
			t.Fatalf("holder %q at transition %d, want a at %d", holder, after, before)
		}
	})
}

func TestAStandbyRecreatesTheLeaseOnlyAfterACutOffLeaderHasStopped(t *testing.T) {
	withPair(t, func(t *testing.T, w *world, a, _ *replica) {
		_, before := w.server.Holder()
		a.stall(time.Hour)
		w.server.Delete()
		time.Sleep(time.Minute)
		expect(t, w, "b", election.ErrNotRenewed)
		if _, after := w.server.Holder(); after != before+1 {
			t.Fatalf("transitions went from %d to %d, want one more", before, after)
		}
	})
}

func TestAReplicaThatFindsItsOwnNameInTheLeaseCountsANewTerm(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld()
		defer w.stop()
		w.server.Put("a", 7)
		w.join("a")
		time.Sleep(time.Minute)
		expect(t, w, "a")
		if _, transitions := w.server.Holder(); transitions != 8 {
			t.Fatalf("transitions went from 7 to %d, want one more", transitions)
		}
	})
}

func TestALeaderStopsAtItsNextRenewalOnceAnotherIsNamed(t *testing.T) {
	withPair(t, func(t *testing.T, w *world, _, _ *replica) {
		w.server.Put("other", 7)
		time.Sleep(1100*time.Millisecond + timeToKill)
		expect(t, w, "", election.ErrDeposed)
	})
}

func TestALeaderSendsOneRequestASecondAndAStandbyAtMostFour(t *testing.T) {
	withPair(t, func(t *testing.T, _ *world, a, b *replica) {
		leader, standby := a.requestCount(), b.requestCount()
		time.Sleep(100 * time.Second)
		leader, standby = a.requestCount()-leader, b.requestCount()-standby
		if leader < 99 || leader > 101 || standby > 400 {
			t.Fatalf("in 100 s the leader sent %d requests and the standby %d", leader, standby)
		}
	})
}

func TestNoRunOfFaultsLetsTwoReplicasServe(t *testing.T) {
	for seed := range uint64(40) {
		withPair(t, func(t *testing.T, w *world, a, b *replica) {
			random := rand.New(rand.NewPCG(seed, 0))
			upTo := func(limit time.Duration) time.Duration { return time.Duration(random.Int64N(int64(limit))) }
			replicas := []*replica{a, b, w.join("c")}
			for step := range 30 {
				switch i := random.IntN(len(replicas)); random.IntN(6) {
				case 0:
					w.server.Delete()
				case 1:
					replicas[i].stop()
					replicas[i] = w.join(fmt.Sprint("replacement-", step))
				case 2, 3:
					replicas[i].delayAnswers(upTo(4 * time.Second))
				default:
					replicas[i].stall(upTo(20 * time.Second))
				}
				time.Sleep(upTo(6 * time.Second))
			}
			for _, r := range replicas {
				r.delayAnswers(0)
			}
			time.Sleep(time.Minute)
			if leader, overlaps, _ := w.state(); leader == "" || overlaps != 0 {
				t.Fatalf("seed %d: leader %q after %d overlaps, want one after none", seed, leader, overlaps)
			}
		})
	}
}
