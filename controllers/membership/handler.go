// Package membership runs a backend's members: it keeps their DaemonSets, paces their restarts,
// reports what the leader has mounted, and empties their disks after a deletion.
package membership

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/fx"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/record"
	"k8s.io/utils/clock"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/children"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/objects"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/perbackend"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/queue"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/status"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/workloads"
	"github.com/kvcache-operator/kvcache-operator/controllers/store"
	"github.com/kvcache-operator/kvcache-operator/crds/client/clientset"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// Module runs the handler.
var Module = fx.Module("membership", fx.Invoke(register))

type dependencies struct {
	fx.In

	Config   base.Config
	Caches   *informers.Caches
	Store    *store.Watcher
	Children *children.Children
	Keeper   *workloads.Keeper
	Status   *status.Writer
	Kube     kubernetes.Interface
	Client   clientset.Interface
	Events   record.EventRecorder
	Clock    clock.Clock
}

type handler struct {
	dependencies
	queue  *queue.Queue[string]
	losses *prometheus.CounterVec

	histories perbackend.Map[*history]
}

// history is what one backend's passes hand on to each other. Losing it only delays a report.
type history struct {
	uid      types.UID
	usage    usageThrottle
	writes   writeHistory
	segments segmentHistory
}

func register(deps dependencies, queues *queue.Factory, registry prometheus.Registerer) {
	h := &handler{dependencies: deps, losses: newLossCounter(registry)}
	h.queue = queue.New(queues, "membership", h.reconcile)

	h.Caches.Backends.Watch(func(event informers.Event[*v1alpha1.KVCacheBackend]) {
		if concernsMembers(event) {
			h.queue.Add(event.Object.Name)
		}
	})
	h.Caches.DaemonSets.WatchBackend(h.queue.Add)
	h.Caches.Records.WatchBackend(h.queue.Add)
	h.Caches.Pods.Watch(func(event informers.Event[*corev1.Pod]) {
		if !objects.IsLeaderPod(event.Object) && !objects.IsSentinel(event.Object) {
			h.queue.Add(informers.BackendOf(event.Object))
		}
	})
	h.Caches.NetworkPolicies.WatchBackend(h.queue.Add)
	h.Caches.ServiceAccounts.WatchBackend(h.queue.Add)
	h.Caches.Roles.WatchBackend(h.queue.Add)
	h.Caches.RoleBindings.WatchBackend(h.queue.Add)
	h.Caches.WatchWarnings(h.queue.Add)
	h.Store.Watch(h.queue.Add)
}

// concernsMembers reports whether a change to a backend needs a pass. A new phase or ledger record does not.
func concernsMembers(event informers.Event[*v1alpha1.KVCacheBackend]) bool {
	backend, old := event.Object, event.Old
	return event.ChangesSpec() || backend.DeletionTimestamp != nil || !slices.Equal(old.Finalizers, backend.Finalizers) ||
		status.Membership.Differs(old, backend) || status.Leader.Differs(old, backend) || status.Moves.Differs(old, backend)
}

func (h *handler) reconcile(ctx context.Context, name string) error {
	backend, exists := h.Caches.Backends.Get(name)
	if !exists {
		h.forget(name)
		return nil
	}
	backend = backend.Defaulted()
	if backend.TearingDown() {
		return h.cleanDisks(ctx, backend)
	}
	if err := h.holdForCleanup(ctx, backend); err != nil {
		return err
	}
	o := observation{backend: backend, warnings: h.Caches.WarningsAbout, hold: base.UpdatesHold(backend, h.Clock.Now())}
	if !o.hold.Ends.IsZero() {
		h.queue.AddAfter(name, o.hold.Ends.Sub(h.Clock.Now()))
	}
	if backend.Managed() != nil {
		o.ensureErr = h.ensureChildren(ctx, &o)
	}
	snapshot, polled := h.Store.SnapshotOf(backend)
	if !polled {
		// The first poll brings another pass. Until then the last report is the best there is.
		return o.ensureErr
	}
	o.sets, o.pods, o.snapshot, o.now = h.Caches.DaemonSets.OfBackend(name), h.Caches.Pods.OfBackend(name), snapshot, h.Clock.Now()
	if account, ok := h.Caches.ServiceAccounts.Get(base.MemberAccountName(name)); ok {
		o.accountSince = account.CreationTimestamp.Time
	}
	assessment := assess(o)
	h.announceLosses(assessment)
	return errors.Join(o.ensureErr, h.restartOutdated(ctx, assessment), h.publish(ctx, assessment))
}

// ensureChildren fills in what runs and what is planned. After an early error, every group stays as it runs.
func (h *handler) ensureChildren(ctx context.Context, o *observation) error {
	err := h.Children.Adopt(ctx, o.backend, base.ComponentMember)
	store, recoverErr := h.recoverRecords(ctx, o.backend)
	p := planner{config: h.Config, backend: o.backend, store: store, hold: o.hold, warnings: o.warnings}.plan()
	o.config, o.store, o.planned = h.Config, store, p.groups
	if err = cmp.Or(err, recoverErr); err == nil {
		err = h.ensureRights(ctx, o.backend, store)
	}
	if err == nil {
		return h.ensureSets(ctx, o.backend, store, p)
	}
	for _, g := range p.groups {
		g.stay()
	}
	return err
}

func (h *handler) publish(ctx context.Context, a *assessment) error {
	report := a.report(h.historyOf(a.backend))
	if !a.recheck.IsZero() {
		h.queue.AddAfter(a.backend.Name, a.recheck.Sub(a.now))
	}
	if err := h.Status.Backend(ctx, status.Membership, a.backend, report); !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// historyOf is called only in the backend's own pass, and the queue runs one of those at a time.
func (h *handler) historyOf(backend *v1alpha1.KVCacheBackend) *history {
	known := h.histories.Get(backend.Name)
	if known == nil || known.uid != backend.UID {
		known = &history{uid: backend.UID}
		h.histories.Set(backend.Name, known)
	}
	return known
}

func (h *handler) forget(name string) {
	h.histories.Delete(name)
	h.losses.DeletePartialMatch(prometheus.Labels{"backend": name})
}
