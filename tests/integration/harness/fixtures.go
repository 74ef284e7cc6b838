package harness

import (
	"context"
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/stubstore"
)

// Name returns a name that no other test uses.
func Name(prefix string) string { return prefix + "-" + rand.String(6) }

// NewBackend is a managed backend with an empty leader block and a 1Gi member on each of the shared nodes.
func NewBackend(name string) *v1alpha1.KVCacheBackend {
	return &v1alpha1.KVCacheBackend{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1alpha1.BackendSpec{Connection: v1alpha1.Connection{Managed: &v1alpha1.Managed{
			Leader: &v1alpha1.Leader{},
			Members: []v1alpha1.MemberGroup{{
				CapacityPerMember: resource.MustParse("1Gi"),
				PodSettings:       v1alpha1.PodSettings{NodeSelector: map[string]string{corev1.LabelOSStable: "linux"}},
			}},
		}}},
	}
}

// NewPool is a pool on a backend.
func NewPool(name, backend, total string) *v1alpha1.KVCachePool {
	return &v1alpha1.KVCachePool{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       v1alpha1.PoolSpec{Backends: []string{backend}, Quota: v1alpha1.PoolQuota{Total: resource.MustParse(total)}},
	}
}

// NewBinding is a Binding whose domain has the Binding's name.
func NewBinding(namespace, name, pool, ceiling string) *v1alpha1.KVCachePoolBinding {
	return &v1alpha1.KVCachePoolBinding{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec: v1alpha1.BindingSpec{
			PoolRef: v1alpha1.PoolReference{Name: pool},
			Quota:   v1alpha1.BindingQuota{Ceiling: resource.MustParse(ceiling)},
			Domain:  v1alpha1.Domain{Name: name, BlockSize: 64, DType: "bfloat16"},
		},
	}
}

// CreateNamespace makes a namespace that can take Pods, and returns its name.
func (e *Env) CreateNamespace(tb testing.TB) string {
	tb.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: Name("team")}}
	_, err := e.Kube.CoreV1().Namespaces().Create(tb.Context(), namespace, metav1.CreateOptions{})
	Must(tb, err)
	Eventually(tb, "the default account", func() error {
		_, err := e.Kube.CoreV1().ServiceAccounts(namespace.Name).Get(tb.Context(), "default", metav1.GetOptions{})
		return err
	})
	return namespace.Name
}

// Pods lists a backend's Pods of one component, such as "leader" or "member", terminating ones included.
func (e *Env) Pods(tb testing.TB, backend, component string) []corev1.Pod {
	tb.Helper()
	selector := labels.Set{v1alpha1.LabelBackend: backend, v1alpha1.LabelComponent: component}
	pods, err := e.Kube.CoreV1().Pods(StoreNamespace).List(context.Background(), metav1.ListOptions{LabelSelector: selector.String()})
	Must(tb, err)
	return pods.Items
}

// AwaitMaster waits until exactly one of a backend's masters serves, and returns it with its Pod's name.
func (e *Env) AwaitMaster(tb testing.TB, backend string) (pod string, master *stubstore.Store) {
	tb.Helper()
	Eventually(tb, "one serving master of "+backend, func() error {
		serving := e.Kubelet.Serving(backend)
		if len(serving) != 1 {
			return fmt.Errorf("%d serve", len(serving))
		}
		for name, store := range serving {
			pod, master = name, store
		}
		return nil
	})
	return pod, master
}
