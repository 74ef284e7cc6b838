// Package queue is the one loop that feeds keys to every handler.
package queue

import (
	"context"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/fx"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/duties"
)

const (
	firstRetry = 20 * time.Millisecond
	// lastRetry is short because some faults, such as a foreign object, end without a watch event.
	lastRetry = 15 * time.Second
	// passTimeout keeps a hung request from holding a key for ever.
	passTimeout = 2 * time.Minute
)

// Module provides the Factory.
var Module = fx.Module("queue", fx.Provide(NewFactory))

// Config sizes every queue.
type Config struct {
	// Workers is how many keys each handler works on at once.
	Workers int
}

// Handler makes one pass over a key. After an error the key returns, with growing delays.
type Handler[K comparable] func(ctx context.Context, key K) error

// Factory holds what all queues share.
type Factory struct {
	config  Config
	duties  *duties.Duties
	log     *slog.Logger
	metrics *metrics
	// passes has the start of each pass that is under way.
	passes *sync.Map
}

// NewFactory registers the queues' metrics.
func NewFactory(config Config, duties *duties.Duties, log *slog.Logger, registry prometheus.Registerer) *Factory {
	return &Factory{config: config, duties: duties, log: log, metrics: newMetrics(registry), passes: new(sync.Map)}
}

// Healthy fails once a pass has outlived its deadline by far. Only a deadlock does that, and a restart ends it.
func (f *Factory) Healthy(now time.Time) error {
	for started, name := range f.passes.Range {
		if since, ok := started.(*time.Time); ok && now.Sub(*since) > 2*passTimeout {
			return fmt.Errorf("a pass of the %s handler has run since %s", name, since.Format(time.RFC3339))
		}
	}
	return nil
}

// Queue collects keys for one handler. A key is never in two passes at once, and one added many
// times while it waits gets a single pass.
type Queue[K comparable] struct {
	name    string
	keys    workqueue.TypedRateLimitingInterface[K]
	handle  Handler[K]
	log     *slog.Logger
	metrics *metrics
	passes  *sync.Map
}

// New makes a queue whose passes run while this replica holds the operator's Lease.
func New[K comparable](factory *Factory, name string, handle Handler[K]) *Queue[K] {
	q := &Queue[K]{
		name: name,
		keys: workqueue.NewTypedRateLimitingQueueWithConfig(
			workqueue.NewTypedItemExponentialFailureRateLimiter[K](firstRetry, lastRetry),
			workqueue.TypedRateLimitingQueueConfig[K]{Name: name, MetricsProvider: factory.metrics},
		),
		handle:  handle,
		log:     factory.log.With("handler", name),
		metrics: factory.metrics,
		passes:  factory.passes,
	}
	factory.metrics.errors.WithLabelValues(name)
	factory.duties.Add(func(ctx context.Context) { q.run(ctx, max(factory.config.Workers, 1)) })
	return q
}

// Add asks for a pass.
func (q *Queue[K]) Add(key K) { q.keys.Add(key) }

// AddAfter asks for a pass at a deadline. Of several deadlines for one key, the earliest holds.
func (q *Queue[K]) AddAfter(key K, delay time.Duration) { q.keys.AddAfter(key, delay) }

// Waiting returns how many keys wait for a worker.
func (q *Queue[K]) Waiting() int { return q.keys.Len() }

func (q *Queue[K]) run(ctx context.Context, workers int) {
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for q.next(ctx) {
			}
		})
	}
	<-ctx.Done()
	q.keys.ShutDown()
	running.Wait()
}

func (q *Queue[K]) next(ctx context.Context) bool {
	key, closed := q.keys.Get()
	if closed {
		return false
	}
	defer q.keys.Done(key)
	if ctx.Err() != nil {
		return false
	}
	err := q.pass(ctx, key)
	switch {
	case err == nil || ctx.Err() != nil:
		q.keys.Forget(key)
		return true
	case apierrors.IsConflict(err):
		q.log.Debug("pass lost a race and will be repeated", "key", key, "error", err)
	default:
		q.metrics.errors.WithLabelValues(q.name).Inc()
		q.log.Error("pass failed and will be repeated", "key", key, "error", err)
	}
	q.keys.AddRateLimited(key)
	return true
}

func (q *Queue[K]) pass(ctx context.Context, key K) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
	}()
	started := new(time.Now())
	q.passes.Store(started, q.name)
	defer q.passes.Delete(started)
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()
	return q.handle(ctx, key)
}
