package informers

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
)

// The caches' indexes.
const (
	// IndexBackend finds children and pools by their backend's name.
	IndexBackend = "backend"
	// IndexLeader finds a backend by the name of its leader's children.
	IndexLeader = "leader"
	// IndexPool finds Bindings by their pool's name.
	IndexPool = "pool"
	// IndexDomain finds Bindings by their domain's name, on any backend.
	IndexDomain = "domain"
	// IndexBinding finds unfinished injected Pods by their Binding's namespace/name.
	IndexBinding = "binding"
	// IndexSubject finds Events by the UID of the object that they are about.
	IndexSubject = "subject"
)

// BackendOf returns the name of the backend that a child was made for, or "".
func BackendOf(object metav1.Object) string {
	if name := object.GetAnnotations()[v1alpha1.AnnotationBackend]; name != "" {
		return name
	}
	if owner := metav1.GetControllerOfNoCopy(object); owner != nil && owner.Kind == v1alpha1.KindBackend {
		return owner.Name
	}
	return object.GetLabels()[v1alpha1.LabelBackend]
}

// BackendOfLease returns the name of the backend whose leaders use a Lease, or "". It goes by the Lease's
// name, since one that a master has made has no labels.
func (c *Caches) BackendOfLease(lease string) string {
	for _, backend := range c.Backends.ByIndex(IndexLeader, lease) {
		return backend.Name
	}
	return ""
}

// PodsOf returns the Pods of one component of a backend, terminating ones included.
func (c *Caches) PodsOf(backend string, component base.Component) []*corev1.Pod {
	return slices.DeleteFunc(c.Pods.OfBackend(backend), func(pod *corev1.Pod) bool {
		return pod.Labels[v1alpha1.LabelComponent] != string(component)
	})
}

// OwnsLeaderPod reports whether a Pod comes from the Deployment that a backend controls.
func (c *Caches) OwnsLeaderPod(backend *v1alpha1.KVCacheBackend, pod *corev1.Pod) bool {
	deployment, found := c.Deployments.Get(base.LeaderName(backend.Name))
	owner := metav1.GetControllerOfNoCopy(pod)
	if !found || owner == nil || !metav1.IsControlledBy(deployment, backend) {
		return false
	}
	set, found := c.ReplicaSets.Get(owner.Name)
	return found && set.UID == owner.UID && metav1.IsControlledBy(set, deployment)
}

// LacksNetworkPolicy reports whether the workload of that name should have a NetworkPolicy and has none yet.
func (c *Caches) LacksNetworkPolicy(backend *v1alpha1.KVCacheBackend, workload string) bool {
	policy, found := c.NetworkPolicies.Get(workload)
	return backend.Managed().NetworkPolicyMode() != v1alpha1.NetworkPolicyNone && (!found || !metav1.IsControlledBy(policy, backend))
}

// BackendOfBinding returns the name of the backend behind a Binding's pool, if that pool exists.
func (c *Caches) BackendOfBinding(binding *v1alpha1.KVCachePoolBinding) (string, bool) {
	pool, ok := c.Pools.Get(binding.Spec.PoolRef.Name)
	if !ok {
		return "", false
	}
	return pool.BackendName(), true
}

// PodsNaming returns the injected Pods that name a Binding and have not finished. Their namespaces may have no right to it.
func (c *Caches) PodsNaming(binding *v1alpha1.KVCachePoolBinding) []*corev1.Pod {
	return c.InjectedPods.ByIndex(IndexBinding, cache.MetaObjectToName(binding).String())
}

// WatchEngines calls notify with the Binding of each injected Pod that changes, if there is one.
func (c *Caches) WatchEngines(notify func(*v1alpha1.KVCachePoolBinding)) {
	c.InjectedPods.Watch(func(event Event[*corev1.Pod]) {
		for _, pod := range []*corev1.Pod{event.Object, cmp.Or(event.Old, event.Object)} {
			name := tenants.BindingOf(pod.Namespace, pod.Annotations)
			if binding, found := c.Bindings.GetIn(name.Namespace, name.Name); found {
				notify(binding)
			}
		}
	})
}

// WatchAllowedNamespaces calls notify with the backend of each pool that selects namespaces, when their labels change.
func (c *Caches) WatchAllowedNamespaces(notify func(backend string)) {
	c.Namespaces.Watch(func(event Event[*corev1.Namespace]) {
		if event.Old != nil && maps.Equal(event.Old.Labels, event.Object.Labels) {
			return
		}
		for _, pool := range c.Pools.List() {
			if pool.Spec.AllowedNamespaces != nil {
				notify(pool.BackendName())
			}
		}
	})
}

// NamespaceLabels returns nil for a namespace that does not exist.
func (c *Caches) NamespaceLabels(name string) map[string]string {
	if namespace, found := c.Namespaces.Get(name); found {
		return namespace.Labels
	}
	return nil
}

// WarningsAbout returns the Warning Events about an object of the store namespace.
func (c *Caches) WarningsAbout(object metav1.Object) []*corev1.Event {
	return c.Warnings.ByIndex(IndexSubject, string(object.GetUID()))
}

// WatchWarnings calls notify with the backend whose Pod or DaemonSet has drawn a Warning Event.
func (c *Caches) WatchWarnings(notify func(backend string)) {
	c.Warnings.Watch(func(event Event[*corev1.Event]) {
		subject := event.Object.InvolvedObject
		if pod, ok := c.Pods.Get(subject.Name); ok && pod.UID == subject.UID {
			notify(BackendOf(pod))
		} else if set, ok := c.DaemonSets.Get(subject.Name); ok && set.UID == subject.UID {
			notify(BackendOf(set))
		}
	})
}

func indexBy[T Object](value func(T) string) func(T) ([]string, error) {
	return func(object T) ([]string, error) {
		if v := value(object); v != "" {
			return []string{v}, nil
		}
		return nil, nil
	}
}

func childIndexers[T Object]() cache.TypedIndexers[T] {
	return cache.TypedIndexers[T]{IndexBackend: indexBy(func(object T) string { return BackendOf(object) })}
}

func backendIndexers() cache.TypedIndexers[*v1alpha1.KVCacheBackend] {
	return cache.TypedIndexers[*v1alpha1.KVCacheBackend]{IndexLeader: indexBy(func(b *v1alpha1.KVCacheBackend) string { return base.LeaderName(b.Name) })}
}

func poolIndexers() cache.TypedIndexers[*v1alpha1.KVCachePool] {
	return cache.TypedIndexers[*v1alpha1.KVCachePool]{IndexBackend: indexBy((*v1alpha1.KVCachePool).BackendName)}
}

func bindingIndexers() cache.TypedIndexers[*v1alpha1.KVCachePoolBinding] {
	return cache.TypedIndexers[*v1alpha1.KVCachePoolBinding]{
		IndexPool:   indexBy(func(b *v1alpha1.KVCachePoolBinding) string { return b.Spec.PoolRef.Name }),
		IndexDomain: indexBy(func(b *v1alpha1.KVCachePoolBinding) string { return b.Spec.Domain.TenantID() }),
	}
}

func warningIndexers() cache.TypedIndexers[*corev1.Event] {
	return cache.TypedIndexers[*corev1.Event]{
		IndexSubject: indexBy(func(event *corev1.Event) string { return string(event.InvolvedObject.UID) }),
	}
}

func injectedIndexers() cache.TypedIndexers[*corev1.Pod] {
	return cache.TypedIndexers[*corev1.Pod]{IndexBinding: indexBy(func(pod *corev1.Pod) string {
		if base.PodFinished(pod) {
			return ""
		}
		return tenants.BindingOf(pod.Namespace, pod.Annotations).String()
	})}
}

// ManagedBackend returns a backend whose store the operator is to run.
func (c *Caches) ManagedBackend(name string) (*v1alpha1.KVCacheBackend, bool) {
	backend, found := c.Backends.Get(name)
	return backend, found && !backend.TearingDown() && backend.Managed() != nil
}
