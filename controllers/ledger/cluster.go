package ledger

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/children"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/finalizer"
	"github.com/kvcache-operator/kvcache-operator/controllers/internal/status"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/engine"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
)

// lostPodTimeout is how long past its grace period an engine holds its Binding. Only a silent node takes longer.
const lostPodTimeout = 20 * time.Second

// liveCluster is the cluster of one key.
type liveCluster struct {
	*dependencies
	key    key
	parsed *parsedRecord
}

func (c liveCluster) observe() *observation {
	o := &observation{now: c.Clock.Now(), engines: map[types.UID]engines{}, labelsOf: c.Caches.NamespaceLabels, isShown: c.isShown}
	if c.key.Backend != "" {
		c.observeBackend(o)
		o.pools = c.Caches.Pools.OfBackend(c.key.Backend)
		for _, pool := range o.pools {
			o.bindings = append(o.bindings, c.Caches.Bindings.ByIndex(informers.IndexPool, pool.Name)...)
		}
	} else if _, exists := c.Caches.Pools.Get(c.key.MissingPool); !exists {
		o.bindings = c.Caches.Bindings.ByIndex(informers.IndexPool, c.key.MissingPool)
	}
	var target engine.Target
	if o.backend != nil {
		target = engine.TargetOf(c.Config, o.backend, o.running)
	}
	for _, binding := range o.bindings {
		if pods := c.Caches.PodsNaming(binding); len(pods) > 0 {
			o.engines[binding.UID] = c.enginesOf(o, binding, pods, target.For(binding))
		}
	}
	return o
}

func (c liveCluster) enginesOf(o *observation, binding *v1alpha1.KVCachePoolBinding, pods []*corev1.Pod, target engine.Target) (e engines) {
	pool, _ := c.Caches.Pools.Get(binding.Spec.PoolRef.Name)
	sharers := tenants.Sharers(binding, pool, o.labelsOf)
	for _, pod := range pods {
		if deleted := pod.DeletionTimestamp; deleted != nil {
			givenUp := deleted.Add(lostPodTimeout)
			if !o.now.Before(givenUp) {
				continue
			}
			o.usersChange = append(o.usersChange, givenUp)
		}
		reference, told := v1alpha1.Reference{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}, engine.InjectedInto(pod).Tenant
		if pod.Namespace == binding.Namespace || slices.Contains(sharers, pod.Namespace) {
			if e.users, e.told = append(e.users, reference), append(e.told, told); o.backend != nil {
				e.restarts.Check(pod, target)
			}
		} else if tenants.Public(told) == binding.Status.Tenant {
			e.shutOut = append(e.shutOut, reference)
		}
	}
	return e
}

func (c liveCluster) isShown(tenant string) bool {
	return slices.ContainsFunc(c.Caches.Bindings.ByIndex(informers.IndexDomain, tenants.Domain(tenant)), func(binding *v1alpha1.KVCachePoolBinding) bool {
		_, hasPool := c.Caches.BackendOfBinding(binding)
		return !hasPool && tenants.Shown(binding) == tenants.Public(tenant)
	})
}

func (c liveCluster) observeBackend(o *observation) {
	backend, ok := c.Caches.Backends.Get(c.key.Backend)
	if !ok || backend.TearingDown() {
		return
	}
	o.backend, o.clientEndpoint = backend, c.Config.ClientEndpoint(backend)
	o.store, o.polled = c.Store.SnapshotOf(backend)
	o.running = c.Caches.Running(backend)
	o.disks = backend.HasDiskTier() || o.running.HasDisks(backend)
	o.saved = c.savedRecord()
	if policy, ok := c.Caches.ConfigMaps.Get(base.PolicyName(backend.Name)); ok && !o.external() {
		if o.adopting = children.Adoptable(policy, backend); o.disks || o.adopting || o.saved == nil {
			o.policyTenants = leaderrender.PolicyTenants(policy)
		}
	}
}

func (c liveCluster) relist(ctx context.Context) { c.Store.RefreshQuotas(ctx, c.key.Backend) }

func (c liveCluster) setFinalizer(ctx context.Context, object base.Object, present bool) error {
	api := c.Client.KVCacheV1alpha1()
	switch typed := object.(type) {
	case *v1alpha1.KVCachePool:
		return setFinalizer(ctx, api.KVCachePools(), c.Caches.Pools, typed, present)
	case *v1alpha1.KVCachePoolBinding:
		return setFinalizer(ctx, api.KVCachePoolBindings(typed.Namespace), c.Caches.Bindings, typed, present)
	default:
		return fmt.Errorf("the ledger does not hold a %T", object)
	}
}

func setFinalizer[T informers.Object](ctx context.Context, client status.Patcher[T], cache *informers.Cache[T], object T, present bool) error {
	if present {
		return finalizer.Add(ctx, client, cache, object, v1alpha1.Finalizer)
	}
	return finalizer.Remove(ctx, client, cache, object, v1alpha1.Finalizer)
}

func (c liveCluster) writePolicy(ctx context.Context, backend *v1alpha1.KVCacheBackend, quotas map[string]int64) error {
	if err := c.Children.Adopt(ctx, backend, base.ComponentPolicy); err != nil {
		return err
	}
	_, err := c.Children.ConfigMaps.Ensure(ctx, leaderrender.Policy(c.Config, backend, quotas))
	if reason := children.Fault(err); reason != "" {
		c.Events.Event(backend, corev1.EventTypeWarning, reason, err.Error())
	}
	return err
}

func (c liveCluster) writeBackend(ctx context.Context, backend *v1alpha1.KVCacheBackend, desired v1alpha1.BackendStatus) error {
	return c.Status.Backend(ctx, status.Ledger, backend, desired)
}

func (c liveCluster) writePool(ctx context.Context, pool *v1alpha1.KVCachePool, desired v1alpha1.PoolStatus) error {
	return c.Status.Pool(ctx, pool, desired)
}

func (c liveCluster) writeBinding(ctx context.Context, binding *v1alpha1.KVCachePoolBinding, desired v1alpha1.BindingStatus) error {
	return c.Status.Binding(ctx, binding, desired)
}

func (c liveCluster) announce(backend *v1alpha1.KVCacheBackend, reason, message string) {
	c.Log.Info(message, "handler", handlerName, "backend", backend.Name)
	c.Events.Event(backend, corev1.EventTypeNormal, reason, message)
}
