package election_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/types"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/election"
	"github.com/kvcache-operator/kvcache-operator/cmd/kvcache-supervisor/internal/leasetest"
)

// timeToKill is how long a simulated master serves on after its term has ended.
const timeToKill = 1500 * time.Millisecond

// world runs replicas against one Lease, on synctest's clock.
type world struct {
	server leasetest.Server
	group  sync.WaitGroup
	ctx    context.Context
	cancel context.CancelFunc

	mu       sync.Mutex
	serving  map[string]bool
	overlaps int
	endings  []error
}

func newWorld() *world {
	w := &world{serving: map[string]bool{}}
	w.ctx, w.cancel = context.WithCancel(klog.NewContext(context.Background(), klog.Logger{}))
	w.server.Put("", 0)
	return w
}

func (w *world) stop() {
	w.cancel()
	w.group.Wait()
}

// state returns who serves (any of them, if several do), how often two did, and why terms ended.
func (w *world) state() (leader string, overlaps int, endings []error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for name := range w.serving {
		leader = name
	}
	return leader, w.overlaps, w.endings
}

// replica is one candidate and its connection to the server.
type replica struct {
	world *world
	name  string
	stop  context.CancelFunc

	mu           sync.Mutex
	stalledUntil time.Time
	answerDelay  time.Duration
	requests     int
}

func (w *world) join(name string) *replica {
	r := &replica{world: w, name: name}
	client := coordinationclient.NewForConfigOrDie(&rest.Config{Host: "http://127.0.0.1", Transport: r, QPS: -1})
	candidate := election.Candidate{
		Client: client, Lease: types.NamespacedName{Namespace: "store", Name: "leader"}, Identity: name,
		Observed: func(election.View) {}, Renewed: func(time.Time) {},
	}
	ctx, stop := context.WithCancel(w.ctx)
	r.stop = stop
	w.group.Go(func() {
		for ctx.Err() == nil {
			_ = candidate.Term(ctx, r.serve)
			_ = candidate.Release(ctx)
		}
	})
	return r
}

func (r *replica) serve(term context.Context) error {
	w := r.world
	w.mu.Lock()
	w.overlaps += len(w.serving)
	w.serving[r.name] = true
	w.mu.Unlock()

	<-term.Done()
	time.Sleep(timeToKill)

	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.serving, r.name)
	w.endings = append(w.endings, context.Cause(term))
	return nil
}

// stall holds back the requests sent from now on until the time is over.
func (r *replica) stall(d time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stalledUntil = time.Now().Add(d)
}

// delayAnswers lets requests take effect at once, but be answered late.
func (r *replica) delayAnswers(d time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.answerDelay = d
}

func (r *replica) requestCount() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.requests
}

func (r *replica) RoundTrip(request *http.Request) (*http.Response, error) {
	r.mu.Lock()
	r.requests++
	before, after := time.Until(r.stalledUntil), r.answerDelay
	r.mu.Unlock()

	if err := pause(request.Context(), before); err != nil {
		return nil, err
	}
	answer := httptest.NewRecorder()
	r.world.server.ServeHTTP(answer, request)
	if err := pause(request.Context(), after); err != nil {
		return nil, err
	}
	return answer.Result(), nil
}

func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err()
}
