package bugreport

import (
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// choice says which objects are reported. An empty name stands for any.
type choice struct {
	backend, binding string
	// pools are those that keepPools has kept.
	pools []string
}

func (s Source) choose(ctx context.Context) (*choice, error) {
	api, chosen := s.Client.KVCacheV1alpha1(), &choice{backend: s.Backend, binding: s.Binding}
	if s.Backend != "" {
		_, err := api.KVCacheBackends().Get(ctx, s.Backend, metav1.GetOptions{})
		return chosen, err
	}
	if s.Binding != "" {
		binding, err := api.KVCachePoolBindings(s.Namespace).Get(ctx, s.Binding, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		// A team may not be allowed to read pools.
		if pool, err := api.KVCachePools().Get(ctx, binding.Spec.PoolRef.Name, metav1.GetOptions{}); err == nil {
			chosen.backend = pool.BackendName()
		}
	}
	return chosen, nil
}

func (c *choice) all() bool { return c.backend == "" && c.binding == "" }

func (c *choice) keepBackends(list *v1alpha1.KVCacheBackendList) {
	list.Items = slices.DeleteFunc(list.Items, func(backend v1alpha1.KVCacheBackend) bool { return !c.all() && backend.Name != c.backend })
	for i := range list.Items {
		hideExtraEnv(&list.Items[i])
	}
}

func (c *choice) keepPools(list *v1alpha1.KVCachePoolList) {
	list.Items = slices.DeleteFunc(list.Items, func(pool v1alpha1.KVCachePool) bool { return !c.all() && pool.BackendName() != c.backend })
	for _, pool := range list.Items {
		c.pools = append(c.pools, pool.Name)
	}
}

func (c *choice) keepBindings(list *v1alpha1.KVCachePoolBindingList) {
	list.Items = slices.DeleteFunc(list.Items, func(binding v1alpha1.KVCachePoolBinding) bool {
		if c.binding != "" {
			return binding.Name != c.binding
		}
		return !c.all() && !slices.Contains(c.pools, binding.Spec.PoolRef.Name)
	})
}
