package harness

import (
	"testing"
	"time"
)

// Patience is the default deadline of a wait. It is generous because it only bounds a failure.
const Patience = 2 * time.Minute

const pollInterval = 250 * time.Millisecond

// Eventually waits until condition returns nil, and otherwise fails with its last error.
func Eventually(t testing.TB, what string, condition func() error) {
	t.Helper()
	Within(t, Patience, what, condition)
}

// Within is Eventually with another deadline.
func Within(t testing.TB, patience time.Duration, what string, condition func() error) {
	t.Helper()
	if err := poll(patience, condition); err != nil {
		t.Fatalf("waited %s for %s: %v", patience, what, err)
	}
}

// Consistently fails if condition returns an error at any poll during the period.
func Consistently(t testing.TB, period time.Duration, what string, condition func() error) {
	t.Helper()
	for start := time.Now(); time.Since(start) < period; time.Sleep(pollInterval) {
		if err := condition(); err != nil {
			t.Fatalf("%s stopped holding after %s: %v", what, time.Since(start).Round(time.Millisecond), err)
		}
	}
}

func poll(patience time.Duration, condition func() error) error {
	for deadline := time.Now().Add(patience); ; time.Sleep(pollInterval) {
		if err := condition(); err == nil || time.Now().After(deadline) {
			return err
		}
	}
}
