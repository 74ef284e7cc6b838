package ledger

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"time"

	"go.uber.org/fx"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/children"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/queue"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/status"
	"github.com/kvcache-operator/kvcache-operator/controllers/store"
	"github.com/kvcache-operator/kvcache-operator/controllers/store/mooncake"
	"github.com/kvcache-operator/kvcache-operator/crds/client/clientset"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

const handlerName = "ledger"

// Module runs the ledger handler.
var Module = fx.Module(handlerName, fx.Invoke(register))

// Config may be supplied to Module.
type Config struct {
	// UnexplainedFor is how long a tenant without a Binding is left alone. Zero means DefaultUnexplainedFor.
	UnexplainedFor time.Duration
}

type dependencies struct {
	fx.In

	Settings Config `optional:"true"`
	Config   base.Config
	Caches   *informers.Caches
	Store    *store.Watcher
	Admin    *mooncake.Client
	Client   clientset.Interface
	Kube     kubernetes.Interface
	Children *children.Children
	Status   *status.Writer
	Queues   *queue.Factory
	Events   record.EventRecorder
	Clock    clock.Clock
	Log      *slog.Logger
}

// key names a backend, which need not exist, or else a missing pool that Bindings wait for.
type key struct{ Backend, MissingPool string }

func (k key) LogValue() slog.Value {
	if k.Backend == "" {
		return slog.StringValue("pool " + k.MissingPool)
	}
	return slog.StringValue(k.Backend)
}

type handler struct {
	dependencies
	queue *queue.Queue[key]

	mu      sync.Mutex
	pacings map[key]*pacing
}

func register(deps dependencies) {
	h := &handler{dependencies: deps, pacings: map[key]*pacing{}}
	h.queue = queue.New(deps.Queues, handlerName, h.reconcile)
	h.Store.Watch(h.addBackend)
	h.Caches.ConfigMaps.WatchBackend(h.addBackend)
	h.Caches.Records.WatchBackend(h.addBackend)
	h.Caches.Backends.Watch(func(event informers.Event[*v1alpha1.KVCacheBackend]) { h.addBackend(event.Object.Name) })
	h.Caches.Pools.Watch(func(event informers.Event[*v1alpha1.KVCachePool]) {
		h.addBackend(event.Object.BackendName())
		if event.Old != nil {
			h.addBackend(event.Old.BackendName())
		}
		if event.Old == nil {
			h.queue.Add(key{MissingPool: event.Object.Name})
		}
	})
	h.Caches.Bindings.Watch(func(event informers.Event[*v1alpha1.KVCachePoolBinding]) {
		h.addBinding(event.Object)
		if event.Old != nil && event.Old.UID != event.Object.UID {
			h.addBinding(event.Old)
		}
	})
	h.Caches.WatchAllowedNamespaces(h.addBackend)
	h.Caches.WatchEngines(h.addBinding)
}

func (h *handler) addBackend(name string) { h.queue.Add(key{Backend: name}) }

func (h *handler) addBinding(binding *v1alpha1.KVCachePoolBinding) {
	if backend, ok := h.Caches.BackendOfBinding(binding); ok {
		h.addBackend(backend)
	} else {
		h.queue.Add(key{MissingPool: binding.Spec.PoolRef.Name})
	}
}

func (h *handler) reconcile(ctx context.Context, k key) error {
	pacing := h.pacingOf(k)
	if wait := pacing.wait(h.Clock.Now()); wait > 0 {
		h.queue.AddAfter(k, wait)
		return nil
	}
	p := &pass{
		cluster: liveCluster{dependencies: &h.dependencies, key: k, parsed: &pacing.parsed}, admin: h.Admin,
		unexplainedFor: cmp.Or(h.Settings.UnexplainedFor, DefaultUnexplainedFor),
		pacing:         pacing, now: h.Clock.Now,
	}
	err := p.run(ctx)
	pacing.bindings = len(p.observation.bindings)
	if p.observation.backend == nil && pacing.bindings == 0 {
		h.forget(k)
	}
	if !p.again.IsZero() && err == nil {
		h.queue.AddAfter(k, p.again.Sub(h.Clock.Now()))
	}
	return err
}

func (h *handler) pacingOf(k key) *pacing {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.pacings[k] == nil {
		h.pacings[k] = &pacing{}
	}
	return h.pacings[k]
}

func (h *handler) forget(k key) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.pacings, k)
}
