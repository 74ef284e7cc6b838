package informers

import (
	"cmp"
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/client-go/tools/cache"

	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// Object is a pointer to a typed Kubernetes object.
type Object interface {
	comparable
	base.Object
}

// Cache is a typed view of one informer. It is never older than the operator's own last write:
// what Wrote and Removed report shows at once, until the watch has caught up.
//
// The objects that it returns are shared and must not be changed.
type Cache[T Object] struct {
	informer  cache.TypedSharedIndexInformer[T]
	namespace string
	indexers  cache.TypedIndexers[T]
	// shrink is the informer's transform.
	shrink func(T)

	mu      sync.Mutex
	written map[cache.ObjectName]T
	removed map[cache.ObjectName]T
}

func newCache[T Object](informer cache.TypedSharedIndexInformer[T], namespace string, indexers cache.TypedIndexers[T], shrink func(T)) *Cache[T] {
	return &Cache[T]{
		informer: informer, namespace: namespace, indexers: indexers, shrink: shrink,
		written: map[cache.ObjectName]T{}, removed: map[cache.ObjectName]T{},
	}
}

// Event is one change to a cached object.
type Event[T Object] struct {
	// Object is the new state, or the last known one after a deletion.
	Object T
	// Old is the state before an update. It is nil for an addition or a deletion.
	Old T
	// Deleted is true once the object is gone.
	Deleted bool
}

// ChangesIdentity reports whether the object came, went, or was replaced by another of its name.
func (e Event[T]) ChangesIdentity() bool {
	var none T
	return e.Old == none || e.Old.GetUID() != e.Object.GetUID()
}

// ChangesSpec is true for a change of identity too.
func (e Event[T]) ChangesSpec() bool {
	return e.ChangesIdentity() || e.Old.GetGeneration() != e.Object.GetGeneration()
}

// Get returns an object of the cache's own namespace, or a cluster-scoped one.
func (c *Cache[T]) Get(name string) (T, bool) { return c.GetIn(c.namespace, name) }

// GetIn returns an object from a cache that spans namespaces.
func (c *Cache[T]) GetIn(namespace, name string) (T, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.forgetSeen()
	key := cache.NewObjectName(namespace, name)
	if written, ok := c.written[key]; ok {
		return written, true
	}
	if stored, ok := c.stored(key); ok && !c.isRemoved(stored) {
		return stored, true
	}
	var none T
	return none, false
}

// List returns every object, in order of namespace and name.
func (c *Cache[T]) List() []T {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.forgetSeen()
	var stored []T
	for _, item := range c.informer.GetStore().List() {
		if object, ok := item.(T); ok {
			stored = append(stored, object)
		}
	}
	return c.merge(stored, func(T) bool { return true })
}

// ByIndex returns the objects with that value in an index, in order of namespace and name.
func (c *Cache[T]) ByIndex(index, value string) []T {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.forgetSeen()
	stored, err := c.informer.GetTypedIndexer().ByTypedIndex(index, value)
	must(err)
	return c.merge(stored, func(object T) bool {
		values, _ := c.indexers[index](object)
		return slices.Contains(values, value)
	})
}

// Count is the length of ByIndex without its sorting, and goes by the watch alone.
func (c *Cache[T]) Count(index, value string) int {
	stored, err := c.informer.GetIndexer().ByIndex(index, value)
	must(err)
	return len(stored)
}

// OfBackend returns the objects that carry a backend's name. They may belong to an earlier
// backend of that name, so check the owner before acting on one.
func (c *Cache[T]) OfBackend(name string) []T { return c.ByIndex(IndexBackend, name) }

// Watch calls handle for each change, starting with an addition for every existing object.
func (c *Cache[T]) Watch(handle func(Event[T])) {
	notify := func(event Event[T]) {
		defer SurvivePanic()
		handle(event)
	}
	_, err := c.informer.AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[T]{
		AddFunc:    func(object T) { notify(Event[T]{Object: object}) },
		UpdateFunc: func(old, object T) { notify(Event[T]{Object: object, Old: old}) },
		DeleteFunc: func(deleted cache.DeletedObject[T]) {
			var none T
			if deleted.OptionalObj != none {
				notify(Event[T]{Object: deleted.OptionalObj, Deleted: true})
			}
		},
	})
	must(err)
}

// WatchBackend calls notify with the name of the backend that each changed child belongs to.
func (c *Cache[T]) WatchBackend(notify func(backend string)) {
	c.Watch(func(event Event[T]) {
		var none T
		backend := BackendOf(event.Object)
		if backend == "" && event.Old != none {
			backend = BackendOf(event.Old)
		}
		if backend != "" {
			notify(backend)
		}
	})
}

// Wrote records the API server's answer to a write or to a live read. The cache takes the object over.
func (c *Cache[T]) Wrote(object T) {
	c.shrink(object)
	key := cache.MetaObjectToName(object)
	c.mu.Lock()
	defer c.mu.Unlock()
	if earlier, ok := c.written[key]; !ok || newer(object.GetResourceVersion(), earlier.GetResourceVersion()) {
		c.written[key] = object
	}
	c.forgetSeen()
}

// Removed records that the API server no longer has an object.
func (c *Cache[T]) Removed(object T) {
	key := cache.MetaObjectToName(object)
	c.mu.Lock()
	defer c.mu.Unlock()
	if written, ok := c.written[key]; ok && written.GetUID() == object.GetUID() {
		delete(c.written, key)
	}
	c.removed[key] = object
	c.forgetSeen()
}

// forgetSeen drops the writes that the informer has caught up with.
func (c *Cache[T]) forgetSeen() {
	seen := c.informer.GetStore().LastStoreSyncResourceVersion()
	for key, written := range c.written {
		if !newer(written.GetResourceVersion(), seen) {
			delete(c.written, key)
		}
	}
	for key, removed := range c.removed {
		if stored, ok := c.stored(key); !newer(removed.GetResourceVersion(), seen) && (!ok || !c.isRemoved(stored)) {
			delete(c.removed, key)
		}
	}
}

func (c *Cache[T]) stored(key cache.ObjectName) (T, bool) {
	item, _, _ := c.informer.GetStore().GetByKey(key.String())
	object, ok := item.(T)
	return object, ok
}

func (c *Cache[T]) isRemoved(object T) bool {
	removed, ok := c.removed[cache.MetaObjectToName(object)]
	return ok && removed.GetUID() == object.GetUID()
}

func (c *Cache[T]) merge(stored []T, wanted func(T) bool) []T {
	merged := slices.DeleteFunc(stored, func(object T) bool {
		_, rewritten := c.written[cache.MetaObjectToName(object)]
		return rewritten || c.isRemoved(object)
	})
	for _, written := range c.written {
		if wanted(written) {
			merged = append(merged, written)
		}
	}
	slices.SortFunc(merged, func(a, b T) int {
		return cmp.Or(cmp.Compare(a.GetNamespace(), b.GetNamespace()), cmp.Compare(a.GetName(), b.GetName()))
	})
	return merged
}

func newer(version, than string) bool {
	order, err := resourceversion.CompareResourceVersion(version, than)
	return err == nil && order > 0
}

// must stops on errors that only a wiring mistake can cause, such as an unknown index.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
