package harness

import (
	"context"
	"fmt"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
)

// Timeout bounds every wait. It is generous because it only matters when a test fails.
const Timeout = 2 * time.Minute

const interval = 100 * time.Millisecond

// Must ends the test on an error.
func Must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Eventually waits until check passes, or ends the test with its last error.
func Eventually(tb testing.TB, what string, check func() error) {
	tb.Helper()
	if err := poll(context.Background(), Timeout, check); err != nil {
		tb.Fatalf("waited %s for %s: %v", Timeout, what, err)
	}
}

// Consistently ends the test if check fails at any time within a span.
func Consistently(tb testing.TB, span time.Duration, what string, check func() error) {
	tb.Helper()
	for end := time.Now().Add(span); ; time.Sleep(interval) {
		last := time.Now().After(end)
		if err := check(); err != nil {
			tb.Fatalf("expected %s: %v", what, err)
		}
		if last {
			return
		}
	}
}

// HasCondition passes if a condition has a status and, unless reason is empty, that reason.
func HasCondition(conditions []metav1.Condition, conditionType string, status metav1.ConditionStatus, reason string) error {
	switch found := meta.FindStatusCondition(conditions, conditionType); {
	case found == nil:
		return fmt.Errorf("%s is absent", conditionType)
	case found.Status != status || reason != "" && found.Reason != reason:
		return fmt.Errorf("%s is %s/%s: %s", conditionType, found.Status, found.Reason, found.Message)
	}
	return nil
}

func poll(ctx context.Context, timeout time.Duration, check func() error) error {
	last := context.DeadlineExceeded
	_ = wait.PollUntilContextTimeout(ctx, interval, timeout, true, func(context.Context) (bool, error) {
		last = check()
		return last == nil, nil
	})
	return last
}
