// Package informers keeps the caches from which the handlers and the webhook read. They hold only
// the three kinds, the operator's own children, injected Pods and the namespaces' labels, so the size
// of the rest of the cluster costs no memory.
package informers

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/kvcache-operator/kvcache-operator/crds/client/clientset"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/running"
)

// Caches holds every cache of the operator.
type Caches struct {
	// Backends has IndexLeader.
	Backends *Cache[*v1alpha1.KVCacheBackend]
	// Pools has IndexBackend.
	Pools *Cache[*v1alpha1.KVCachePool]
	// Bindings has IndexPool and IndexDomain.
	Bindings *Cache[*v1alpha1.KVCachePoolBinding]

	// The operator's children in the store namespace, each with IndexBackend.
	Deployments     *Cache[*appsv1.Deployment]
	ReplicaSets     *Cache[*appsv1.ReplicaSet]
	DaemonSets      *Cache[*appsv1.DaemonSet]
	Services        *Cache[*corev1.Service]
	ConfigMaps      *Cache[*corev1.ConfigMap]
	ServiceAccounts *Cache[*corev1.ServiceAccount]
	Roles           *Cache[*rbacv1.Role]
	RoleBindings    *Cache[*rbacv1.RoleBinding]
	NetworkPolicies *Cache[*networkingv1.NetworkPolicy]

	// Pods holds the store's Pods, with IndexBackend. Of a spec it keeps the node, its network, the token setting and what
	// concerns a disk tier's directory, and of the conditions those on scheduling and readiness.
	Pods *Cache[*corev1.Pod]
	// Records holds the ControllerRevisions that the operator has made, decoded by running.Decode.
	Records *Cache[*appsv1.ControllerRevision]
	// Leases holds all of the store namespace's, because a master recreates a deleted one without labels.
	Leases *Cache[*coordinationv1.Lease]
	// Warnings holds the store namespace's Warning Events, with IndexSubject.
	Warnings *Cache[*corev1.Event]
	// InjectedPods holds only the identity, Binding, phase, host network and injected settings of each, with IndexBinding.
	InjectedPods *Cache[*corev1.Pod]
	// Namespaces holds only the name and the labels of each.
	Namespaces *Cache[*corev1.Namespace]

	all []cache.SharedIndexInformer
	// filled has, for each of all, whether it shows the cluster.
	filled []func() bool

	sharer         sharer
	kube           kubernetes.Interface
	storeNamespace string
}

// New wires the caches. They fill once Run is called.
func New(kube kubernetes.Interface, client clientset.Interface, config base.Config) *Caches {
	c, store := &Caches{kube: kube, storeNamespace: config.StoreNamespace}, config.StoreNamespace
	injected := metav1.ListOptions{LabelSelector: v1alpha1.LabelInject + "=true"}
	warnings := metav1.ListOptions{FieldSelector: "type=" + corev1.EventTypeWarning}
	ours := metav1.ListOptions{LabelSelector: base.LabelManagedBy + "=" + base.OperatorName}
	records := metav1.ListOptions{LabelSelector: fmt.Sprintf("%s in (%s, %s)", v1alpha1.LabelComponent, base.ComponentLeaderRecord, base.ComponentMemberRecord)}
	var all metav1.ListOptions
	kvcache, core, apps, rbac := client.KVCacheV1alpha1(), kube.CoreV1(), kube.AppsV1(), kube.RbacV1()

	c.Backends = add(c, "", from(kvcache.KVCacheBackends(), all), backendIndexers(), nil)
	c.Pools = add(c, "", from(kvcache.KVCachePools(), all), poolIndexers(), nil)
	c.Bindings = add(c, "", from(kvcache.KVCachePoolBindings(""), all), bindingIndexers(), nil)

	c.Deployments = child[*appsv1.Deployment](c, from(apps.Deployments(store), ours))
	c.ReplicaSets = child[*appsv1.ReplicaSet](c, from(apps.ReplicaSets(store), ours))
	c.DaemonSets = child[*appsv1.DaemonSet](c, from(apps.DaemonSets(store), ours))
	c.Pods = add(c, store, from(core.Pods(store), ours), childIndexers[*corev1.Pod](), trimStorePod)
	c.Services = child[*corev1.Service](c, from(core.Services(store), ours))
	c.ConfigMaps = child[*corev1.ConfigMap](c, from(core.ConfigMaps(store), ours))
	c.ServiceAccounts = child[*corev1.ServiceAccount](c, from(core.ServiceAccounts(store), ours))
	c.Roles = child[*rbacv1.Role](c, from(rbac.Roles(store), ours))
	c.RoleBindings = child[*rbacv1.RoleBinding](c, from(rbac.RoleBindings(store), ours))
	c.NetworkPolicies = child[*networkingv1.NetworkPolicy](c, from(kube.NetworkingV1().NetworkPolicies(store), ours))

	c.Records = add(c, store, from(apps.ControllerRevisions(store), records), childIndexers[*appsv1.ControllerRevision](), running.Decode)
	c.Leases = child[*coordinationv1.Lease](c, from(kube.CoordinationV1().Leases(store), all))
	c.Warnings = add(c, store, from(core.Events(store), warnings), warningIndexers(), nil)
	c.InjectedPods = add(c, "", from(core.Pods(""), injected), injectedIndexers(), trimInjected)
	c.Namespaces = add(c, "", from(core.Namespaces(), all), nil, trimNamespace)
	return c
}

// Run fills the caches and keeps them current until the context ends.
func (c *Caches) Run(ctx context.Context) {
	var started sync.WaitGroup
	for _, informer := range c.all {
		started.Go(func() { informer.RunWithContext(ctx) })
	}
	started.Wait()
}

// Synced reports whether every cache has had its first full listing, or has no namespace to list.
func (c *Caches) Synced() bool {
	return !slices.ContainsFunc(c.filled, func(filled func() bool) bool { return !filled() })
}

// WaitSynced blocks until Synced, and returns false if the context ends first.
func (c *Caches) WaitSynced(ctx context.Context) bool {
	return cache.WaitForCacheSync(ctx.Done(), c.Synced)
}

func child[T Object](c *Caches, objects source) *Cache[T] {
	return add(c, c.storeNamespace, objects, childIndexers[T](), nil)
}

func add[T Object](c *Caches, namespace string, objects source, indexers cache.TypedIndexers[T], trim func(T)) *Cache[T] {
	shrink := func(object T) {
		trimMetadata(object)
		if trim != nil {
			trim(object)
		}
		c.sharer.share(reflect.ValueOf(object))
	}
	transform := func(item any) (any, error) {
		if object, ok := item.(T); ok {
			shrink(object)
		}
		return item, nil
	}
	example, _ := reflect.TypeAssert[T](reflect.New(reflect.TypeFor[T]().Elem()))
	informer := cache.NewSharedIndexInformer(cache.ToListWatcherWithWatchListSemantics(objects.inPages(transform), c.kube), example, 0, cache.Indexers{})
	typed := cache.NewTypedSharedIndexInformer[T](informer)
	must(typed.AddTypedIndexers(indexers))
	must(typed.SetTransform(transform))
	c.all, c.filled = append(c.all, informer), append(c.filled, c.syncedOrGone(namespace, informer))
	return newCache(typed, namespace, indexers, shrink)
}
