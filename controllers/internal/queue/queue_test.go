package queue

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"go.uber.org/goleak"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/duties"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// passesAfter runs a queue for an hour of simulated time and counts each key's passes.
func passesAfter(t *testing.T, keys []string, handle func(ctx context.Context, key string, pass int) error) (map[string]int, float64) {
	t.Helper()
	var mu sync.Mutex
	passes, failed := map[string]int{}, 0.0
	synctest.Test(t, func(t *testing.T) {
		duties := &duties.Duties{}
		factory := NewFactory(Config{Workers: 2}, duties, slog.New(slog.DiscardHandler), prometheus.NewRegistry())
		q := New(factory, "test", func(ctx context.Context, key string) error {
			mu.Lock()
			passes[key]++
			pass := passes[key]
			mu.Unlock()
			return handle(ctx, key, pass)
		})
		for _, key := range keys {
			q.Add(key)
		}
		if synctest.Wait(); len(passes) > 0 {
			t.Fatal("a pass ran before the Lease was won")
		}
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		duties.Run(ctx)
		failed = testutil.ToFloat64(factory.metrics.errors)
	})
	return passes, failed
}

func TestAPanicErrorOrHangOnOneKeyIsRetriedAndStopsNoOther(t *testing.T) {
	keys := []string{"hangs", "panics", "fails", "works", "works", "works"}
	passes, failed := passesAfter(t, keys, func(ctx context.Context, key string, pass int) error {
		switch {
		case key == "hangs" && pass == 1:
			<-ctx.Done()
			return ctx.Err()
		case key == "panics" && pass < 3:
			panic("boom")
		case key == "fails" && pass < 4:
			return errors.New("not yet")
		}
		return nil
	})
	if diff := cmp.Diff(map[string]int{"hangs": 2, "panics": 3, "fails": 4, "works": 1}, passes); diff != "" {
		t.Errorf("passes (-want +got):\n%s", diff)
	}
	if failed != 6 {
		t.Errorf("the metric counts %v errors, want 6", failed)
	}
}

func TestAKeyThatAlwaysFailsSlowsToOnePassInFifteenSeconds(t *testing.T) {
	passes, _ := passesAfter(t, []string{"a"}, func(context.Context, string, int) error { return errors.New("never") })
	if got := passes["a"]; got < 240 || got > 260 {
		t.Errorf("%d passes in an hour, want about 250", got)
	}
}

func TestTheHealthCheckFailsWhileAPassIgnoresItsDeadline(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		duties := &duties.Duties{}
		factory := NewFactory(Config{Workers: 1}, duties, slog.New(slog.DiscardHandler), prometheus.NewRegistry())
		New(factory, "stuck", func(context.Context, string) error { time.Sleep(4 * passTimeout); return nil }).Add("a")
		go duties.Run(t.Context())
		for i, healthy := range []bool{true, false, true} {
			time.Sleep(passTimeout * 3 / 2)
			if err := factory.Healthy(time.Now()); (err == nil) != healthy {
				t.Errorf("check %d gave %v", i, err)
			}
		}
	})
}
