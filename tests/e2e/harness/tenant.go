package harness

import (
	"context"
	"errors"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
)

// Pool is a handle on a KVCachePool.
type Pool struct {
	Object[*v1alpha1.KVCachePool]
	Backend *Backend
}

// Binding is a handle on a KVCachePoolBinding.
type Binding struct {
	Object[*v1alpha1.KVCachePoolBinding]
	Pool      *Pool
	Namespace string
	Domain    string
	// prefix is what a Pod in Namespace puts before the name.
	prefix string
}

// NewNamespace creates a namespace that enforces Pod Security restricted.
func (e *Env) NewNamespace(t testing.TB, prefix string) string {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: suiteMeta("", UniqueName(prefix))}
	namespace.Labels["pod-security.kubernetes.io/enforce"] = "restricted"
	namespaces := e.Kube.CoreV1().Namespaces()
	_, err := namespaces.Create(context.Background(), namespace, metav1.CreateOptions{})
	check(t, "creating a namespace", err)
	t.Cleanup(func() {
		if keep(t) {
			return
		}
		if err := namespaces.Delete(context.Background(), namespace.Name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
			t.Errorf("deleting namespace %s: %v", namespace.Name, err)
		}
	})
	return namespace.Name
}

// NewPool creates a pool on the backend and does not wait for it.
func (b *Backend) NewPool(t testing.TB, total string) *Pool {
	t.Helper()
	pool := b.Pool(UniqueName(b.Name))
	pool.create(t, &v1alpha1.KVCachePool{
		ObjectMeta: suiteMeta("", pool.Name),
		Spec:       v1alpha1.PoolSpec{Backends: []string{b.Name}, Quota: v1alpha1.PoolQuota{Total: resource.MustParse(total)}},
	})
	return pool
}

// Pool is a handle on a pool that something else made and will remove.
func (b *Backend) Pool(name string) *Pool {
	return &Pool{Backend: b, Object: Object[*v1alpha1.KVCachePool]{
		Name: name, env: b.env, client: b.env.KVCache.KVCachePools(),
		status: func(p *v1alpha1.KVCachePool) v1alpha1.CommonStatus { return p.Status.CommonStatus },
	}}
}

// NewBinding creates a Binding in a namespace of its own, unless an option names one, and does not wait for it.
func (p *Pool) NewBinding(t testing.TB, domain, ceiling string, options ...func(*v1alpha1.KVCachePoolBinding)) *Binding {
	t.Helper()
	object := &v1alpha1.KVCachePoolBinding{
		ObjectMeta: suiteMeta("", domain),
		Spec: v1alpha1.BindingSpec{
			PoolRef: v1alpha1.PoolReference{Name: p.Name},
			Quota:   v1alpha1.BindingQuota{Ceiling: resource.MustParse(ceiling)},
			Domain:  v1alpha1.Domain{Name: domain, BlockSize: 64, DType: "bfloat16"},
		},
	}
	for _, option := range options {
		option(object)
	}
	if object.Namespace == "" {
		object.Namespace = p.env.NewNamespace(t, p.Backend.Name)
	}
	binding := p.Binding(object.Namespace, object.Name, object.Spec.Domain.TenantID())
	binding.create(t, object)
	return binding
}

// Binding is a handle on a Binding that something else made and will remove.
func (p *Pool) Binding(namespace, name, domain string) *Binding {
	return &Binding{Pool: p, Namespace: namespace, Domain: domain, Object: Object[*v1alpha1.KVCachePoolBinding]{
		Name: name, env: p.env, client: p.env.KVCache.KVCachePoolBindings(namespace),
		status: func(b *v1alpha1.KVCachePoolBinding) v1alpha1.CommonStatus { return b.Status.CommonStatus },
	}}
}

// NewTenant creates a pool and a Binding of 32Mi, and returns a connected client once that Binding is Ready.
func (b *Backend) NewTenant(t testing.TB, domain string) (*Binding, *Client) {
	t.Helper()
	binding := b.NewPool(t, "32Mi").NewBinding(t, domain, "32Mi")
	b.WaitReady(t)
	binding.WaitReady(t)
	return binding, binding.NewClient(t)
}

// Tenant waits for the Binding's tenant, and reads its secret from the ledger as an administrator could.
func (b *Binding) Tenant(t testing.TB) (tenant string) {
	t.Helper()
	b.Wait(t, "a tenant", func(binding *v1alpha1.KVCachePoolBinding) error {
		record, err := b.env.Kube.CoreV1().ConfigMaps(StoreNamespace).Get(t.Context(), base.LedgerName(b.Pool.Backend.Name), metav1.GetOptions{})
		if tenant = tenants.Find(record.Data[base.LedgerKey], tenants.Shown(binding)); tenant == "" && binding.Status.Claim != v1alpha1.ClaimHeld {
			return errors.Join(errors.New("it has none"), err)
		}
		return nil
	})
	return tenant
}

// ShareWith sets the namespaces that may use the Binding, and waits until its status has them.
func (b *Binding) ShareWith(t testing.TB, namespaces ...string) {
	t.Helper()
	b.Edit(t, func(binding *v1alpha1.KVCachePoolBinding) { binding.Spec.SharedWith = namespaces })
	b.Wait(t, "its sharers", func(binding *v1alpha1.KVCachePoolBinding) error {
		if len(binding.Status.SharedWith) != len(namespaces) {
			return fmt.Errorf("they are %v", binding.Status.SharedWith)
		}
		return nil
	})
}

// From returns the Binding as the Pods of another namespace name it.
func (b *Binding) From(namespace string) *Binding {
	return &Binding{Object: b.Object, Pool: b.Pool, Domain: b.Domain, Namespace: namespace, prefix: b.Namespace + "/"}
}

// Quickstart applies that sample as it is written, and removes it when the test ends. Only one test at a time can.
func (e *Env) Quickstart(t testing.TB) *Binding {
	t.Helper()
	binding, sample := e.Backend("dram").Pool("shared").Binding("team-a", "chat", "qwen-72b"), e.Root+"/manifests/samples/quickstart.yaml"
	binding.Pool.Backend.admitTests(t)
	t.Cleanup(func() {
		if t.Failed() {
			binding.Pool.Backend.describePods(t)
		}
		e.Kubectl(t, "delete", "--ignore-not-found", "--timeout=3m", "-f", sample)
	})
	e.Kubectl(t, "apply", "-f", sample)
	binding.Pool.Backend.WaitReady(t)
	binding.WaitReady(t)
	return binding
}
