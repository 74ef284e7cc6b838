//go:build bench

package scale

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"

	"github.com/kvcache-operator/kvcache-operator/controllers"
	"github.com/kvcache-operator/kvcache-operator/crds/client/clientset"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
	"github.com/kvcache-operator/kvcache-operator/render/network"
	"github.com/kvcache-operator/kvcache-operator/render/running"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
)

func childrenOf(backend *v1alpha1.KVCacheBackend) []base.Object {
	backend = backend.Defaulted()
	config := base.DefaultConfig()
	children := []base.Object{leaderrender.Policy(config, backend, nil)}
	for _, policy := range network.Policies(config, backend, running.Store{}, network.Clients{}) {
		children = append(children, policy)
	}
	for _, record := range []running.Stored{
		{Leader: leaderrender.InputsOf(config, backend).Render(config, backend.Name)},
		{Member: memberrender.InputsOf(config, backend, &backend.Groups()[0]).Render(config, backend.Name)},
	} {
		children = append(children, record.Revision(config, backend, 1))
	}
	return slices.Concat(children, leaderrender.Children(config, backend), memberrender.Children(config, backend))
}

const phaseManager = "kvcache-operator/lifecycle"

// plainLoop is the baseline of converge_ratio. It makes the writes that a new backend needs, with no webhook, watch or queue.
type plainLoop struct {
	// user creates the backend. The other two clients have the operator's account.
	user, kv clientset.Interface
	kube     kubernetes.Interface
	// status is what the operator reported of such a backend.
	status v1alpha1.BackendStatus
}

// create makes a backend and its children, and applies each handler's share of the status once.
func (l plainLoop) create(ctx context.Context, name string) error {
	backend := harness.NewBackend(name)
	backend.Finalizers = []string{v1alpha1.Finalizer}
	backend, err := l.user.KVCacheV1alpha1().KVCacheBackends().Create(ctx, backend, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	var faults []error
	for _, child := range childrenOf(backend) {
		faults = append(faults, createChild(ctx, l.kube, child))
	}
	for _, share := range controllers.StatusShares {
		faults = append(faults, l.apply(ctx, name, share.Manager(), share.Of(&l.status)))
	}
	return errors.Join(faults...)
}

// apply skips a share that is empty, as the operator does.
func (l plainLoop) apply(ctx context.Context, name, manager string, own v1alpha1.BackendStatus) error {
	if equality.Semantic.DeepEqual(own, v1alpha1.BackendStatus{}) {
		return nil
	}
	body, err := json.Marshal(map[string]any{
		"apiVersion": v1alpha1.SchemeGroupVersion.String(), "kind": v1alpha1.KindBackend, "metadata": map[string]string{"name": name}, "status": own,
	})
	if err != nil {
		return err
	}
	options := metav1.PatchOptions{FieldManager: manager, Force: new(true)}
	_, err = l.kv.KVCacheV1alpha1().KVCacheBackends().Patch(ctx, name, types.ApplyPatchType, body, options, "status")
	return err
}

func createChild(ctx context.Context, kube kubernetes.Interface, child base.Object) (err error) {
	namespace, options := child.GetNamespace(), metav1.CreateOptions{}
	switch child := child.(type) {
	case *corev1.ConfigMap:
		_, err = kube.CoreV1().ConfigMaps(namespace).Create(ctx, child, options)
	case *corev1.Service:
		_, err = kube.CoreV1().Services(namespace).Create(ctx, child, options)
	case *corev1.ServiceAccount:
		_, err = kube.CoreV1().ServiceAccounts(namespace).Create(ctx, child, options)
	case *rbacv1.Role:
		_, err = kube.RbacV1().Roles(namespace).Create(ctx, child, options)
	case *rbacv1.RoleBinding:
		_, err = kube.RbacV1().RoleBindings(namespace).Create(ctx, child, options)
	case *coordinationv1.Lease:
		_, err = kube.CoordinationV1().Leases(namespace).Create(ctx, child, options)
	case *networkingv1.NetworkPolicy:
		_, err = kube.NetworkingV1().NetworkPolicies(namespace).Create(ctx, child, options)
	case *appsv1.Deployment:
		_, err = kube.AppsV1().Deployments(namespace).Create(ctx, child, options)
	case *appsv1.DaemonSet:
		_, err = kube.AppsV1().DaemonSets(namespace).Create(ctx, child, options)
	case *appsv1.ControllerRevision:
		_, err = kube.AppsV1().ControllerRevisions(namespace).Create(ctx, child, options)
	default:
		err = fmt.Errorf("the plain loop cannot create a %T", child)
	}
	return err
}
