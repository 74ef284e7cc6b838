// Package moves has each member that is to stop move its keys to the others first, and makes a drain wait for that.
// It decides when and where to. The bytes go from member to member.
package moves

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/fx"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/children"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/objects"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/perbackend"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/queue"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/status"
	"github.com/kvcache-operator/kvcache-operator/controllers/store"
	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// Module runs the handler.
var Module = fx.Module("moves", fx.Invoke(register))

const (
	// Nothing tells of a move's progress, or of the end of a drain.
	movePeriod, drainPeriod = 200 * time.Millisecond, 2 * time.Second
	// requestsAtOnce and requestTimeout keep silent members from holding up the others.
	requestsAtOnce, requestTimeout = 16, 3 * time.Second
)

type dependencies struct {
	fx.In

	Config   base.Config
	Caches   *informers.Caches
	Store    *store.Watcher
	Admin    *mooncake.Client
	Children *children.Children
	Status   *status.Writer
	Kube     kubernetes.Interface
	Events   record.EventRecorder
	Clock    clock.Clock
}

type handler struct {
	dependencies
	queue *queue.Queue[string]
	keys  *prometheus.CounterVec

	histories perbackend.Map[*history]
}

// history is what one backend's passes hand on to each other. A move goes on without it.
type history struct {
	uid   types.UID
	moves map[types.UID]*move
	// draining has the nodes that were last seen cordoned, or being removed by an autoscaler.
	draining         sets.Set[string]
	nodesAt, shownAt time.Time
}

func register(deps dependencies, queues *queue.Factory, registry prometheus.Registerer) {
	h := &handler{dependencies: deps, keys: newKeyCounter(registry)}
	h.queue = queue.New(queues, "moves", h.reconcile)
	h.Caches.Backends.Watch(func(event informers.Event[*v1alpha1.KVCacheBackend]) {
		if event.ChangesSpec() {
			h.queue.Add(event.Object.Name)
		}
	})
	h.Caches.Pods.Watch(func(event informers.Event[*corev1.Pod]) {
		if !objects.IsLeaderPod(event.Object) {
			h.queue.Add(informers.BackendOf(event.Object))
		}
	})
	h.Caches.Records.WatchBackend(h.queue.Add)
}

func (h *handler) reconcile(ctx context.Context, name string) error {
	backend, exists := h.Caches.Backends.Get(name)
	if !exists || backend.Managed() == nil {
		h.histories.Delete(name)
		h.keys.DeletePartialMatch(prometheus.Labels{"backend": name})
		return nil
	}
	past := h.histories.Get(name)
	if past == nil || past.uid != backend.UID {
		past = &history{uid: backend.UID, moves: map[types.UID]*move{}}
		h.histories.Set(name, past)
	}
	p := h.observe(backend, past)
	if err := p.followDrains(ctx); err != nil {
		return err
	}
	p.advance(ctx)
	// A drain is on record before its sentinel goes.
	if err := p.publish(ctx); err != nil {
		if apierrors.IsNotFound(err) {
			return nil
		}
		return err
	}
	return p.keepSentinels(ctx)
}

// advance takes each member that is leaving one step on.
func (p *pass) advance(ctx context.Context) {
	leaving := slices.DeleteFunc(slices.Clone(p.members), func(m *member) bool { return !p.leaves(m) || !m.moves() || !m.running() })
	maps.DeleteFunc(p.past.moves, func(uid types.UID, mv *move) bool {
		gone := !slices.ContainsFunc(leaving, func(m *member) bool { return m.UID == uid })
		if gone {
			p.finish(ctx, mv, mv.whyStopped(p.now))
		}
		return gone
	})
	if len(p.drained) > 0 {
		p.queue.AddAfter(p.backend.Name, drainPeriod)
	}
	if len(leaving) > 0 {
		p.readLeader(ctx)
	}
	var steps errgroup.Group
	steps.SetLimit(requestsAtOnce)
	for _, m := range leaving {
		if p.past.moves[m.UID] == nil {
			p.past.moves[m.UID] = p.newMove(m)
		}
		mv := p.past.moves[m.UID]
		steps.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, requestTimeout)
			defer cancel()
			if p.step(ctx, m, mv); mv.over || !mv.answered {
				p.queue.AddAfter(p.backend.Name, drainPeriod)
			} else {
				p.queue.AddAfter(p.backend.Name, movePeriod)
			}
			return nil
		})
	}
	_ = steps.Wait() // A step that fails is taken again.
	p.endDrains()
}
