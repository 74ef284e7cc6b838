package webhook

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/kvcache-operator/kvcache-operator/crds/client/clientset"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/webhook/rules"
)

// admitter has what the webhooks decide by.
type admitter struct {
	config base.Config
	caches *informers.Caches
	client clientset.Interface
	kube   kubernetes.Interface
}

func (a *admitter) awaitCaches(ctx context.Context) error {
	if !a.caches.Synced() && !a.caches.WaitSynced(ctx) {
		return errors.New("the operator is still loading its caches")
	}
	return nil
}

// evaluate decides from the caches. Before a refusal stands it decides again from live reads, since
// one kubectl apply may raise a pool's total and a ceiling faster than the caches follow.
func (a *admitter) evaluate(ctx context.Context, rule func(*view) rules.Result) (rules.Result, error) {
	if err := a.awaitCaches(ctx); err != nil {
		return rules.Result{}, err
	}
	v := &view{admitter: a, ctx: ctx}
	result := rule(v)
	if len(result.Faults) > 0 && v.usedCache {
		v.live = true
		result = rule(v)
	}
	return result, v.err
}

// view is the rules.View of one request.
type view struct {
	*admitter
	ctx context.Context
	// live has single objects read from the API server, even if they are cached.
	live      bool
	usedCache bool
	// err is set if an object was neither cached nor readable, so that its absence is not known.
	err error
}

// lookUp reads live on a cache miss too, as the object may have been created a moment ago.
func lookUp[T informers.Object](v *view, cache *informers.Cache[T], namespace, name string,
	get func(context.Context, string, metav1.GetOptions) (T, error),
) T {
	cached, found := cache.GetIn(namespace, name)
	if found && !v.live {
		v.usedCache = true
		return cached
	}
	var none T
	if name == "" {
		return none
	}
	live, err := get(v.ctx, name, metav1.GetOptions{})
	switch {
	case err == nil:
		return live
	case apierrors.IsNotFound(err):
		return none
	case !found:
		v.err = errors.Join(v.err, err)
	}
	return cached
}

func (v *view) Backend(name string) *v1alpha1.KVCacheBackend {
	return lookUp(v, v.caches.Backends, "", name, v.client.KVCacheV1alpha1().KVCacheBackends().Get)
}

func (v *view) Pool(name string) *v1alpha1.KVCachePool {
	return lookUp(v, v.caches.Pools, "", name, v.client.KVCacheV1alpha1().KVCachePools().Get)
}

func (v *view) Binding(namespace, name string) *v1alpha1.KVCachePoolBinding {
	return lookUp(v, v.caches.Bindings, namespace, name, v.client.KVCacheV1alpha1().KVCachePoolBindings(namespace).Get)
}

func (v *view) NamespaceLabels(name string) (map[string]string, bool) {
	if namespace := lookUp(v, v.caches.Namespaces, "", name, v.kube.CoreV1().Namespaces().Get); namespace != nil {
		return namespace.Labels, true
	}
	return nil, false
}

func (v *view) AllBackends() []*v1alpha1.KVCacheBackend { return v.caches.Backends.List() }

func (v *view) PoolsOf(backend string) []*v1alpha1.KVCachePool {
	return v.caches.Pools.OfBackend(backend)
}

func (v *view) BindingsOf(pool string) []*v1alpha1.KVCachePoolBinding {
	return v.caches.Bindings.ByIndex(informers.IndexPool, pool)
}

func (v *view) CountBindings(pool string) int {
	return v.caches.Bindings.Count(informers.IndexPool, pool)
}

func (v *view) BindingsWith(domain string) []*v1alpha1.KVCachePoolBinding {
	return v.caches.Bindings.ByIndex(informers.IndexDomain, domain)
}
