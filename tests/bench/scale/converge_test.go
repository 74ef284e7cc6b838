//go:build bench

package scale

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render"
	"github.com/kvcache-operator/kvcache-operator/tests/bench/figures"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
)

// TestConvergence leaves kube-controller-manager off: making Pods would slow both sides alike, and
// so flatter the ratio.
func TestConvergence(t *testing.T) {
	env := startCluster(t, harness.Options{WithoutControllers: true})
	children := len(childrenOf(harness.NewBackend("any")))
	byOperator := func(prefix string, count int) time.Duration {
		began := time.Now()
		createBackends(t, env, prefix, count)
		return awaitChildren(t, env, began, count*children).Sub(began)
	}
	byOperator("warm-up", backends/10)
	env.AwaitQuiet(t, "", 2*time.Second)

	began := time.Now()
	operator := byOperator("operator", backends)
	env.AwaitQuiet(t, "", 2*time.Second)
	logRequests(t, env, began)

	var plain time.Duration
	idleHandlers(t, env)
	env.WithoutWebhooks(t, func() {
		began := time.Now()
		inParallel(t, backends, func(i int) error { return createPlainly(t.Context(), env, nameOf("plain", i)) })
		plain = time.Since(began)
	})
	figures.Record(t, "converge_seconds", operator.Seconds())
	figures.Record(t, "converge_baseline_seconds", plain.Seconds())
	figures.Record(t, "converge_ratio", operator.Seconds()/plain.Seconds())
}

// awaitChildren returns when the API server finished creating the last of so many children, by its audit log.
func awaitChildren(t *testing.T, env *harness.Env, since time.Time, want int) (last time.Time) {
	t.Helper()
	got := 0
	err := wait.PollUntilContextTimeout(t.Context(), time.Second, patience, false, func(context.Context) (bool, error) {
		got = 0
		for _, r := range env.Requests(t, since) {
			if r.Object.Namespace == harness.StoreNamespace && r.Object.Resource != "events" && r.Response.Code == http.StatusCreated {
				got, last = got+1, r.Answered
			}
		}
		return got >= want, nil
	})
	if err != nil || got != want {
		t.Fatalf("the operator made %d children where the plain loop makes %d (error: %v)", got, want, err)
	}
	return last
}

// idleHandlers takes the operator's Lease, so that it only serves the webhooks.
func idleHandlers(t *testing.T, env *harness.Env) {
	t.Helper()
	env.Operator.Stop(t)
	harness.Of(t, env.Kube.CoordinationV1().Leases(harness.Namespace)).Update(harness.OperatorName, func(lease *coordinationv1.Lease) {
		lease.Spec.HolderIdentity, lease.Spec.LeaseDurationSeconds = new("benchmark"), new(int32(time.Hour/time.Second))
	})
	env.Operator.Start(t)
}

func childrenOf(backend *v1alpha1.KVCacheBackend) []render.Object {
	config := render.DefaultConfig()
	children := []render.Object{render.Policy(config, backend, nil)}
	for _, policy := range render.NetworkPolicies(config, backend, nil) {
		children = append(children, policy)
	}
	return slices.Concat(children, render.Leader(config, backend), render.Members(config, backend))
}

// createPlainly makes a backend and its children, with no webhook, finalizer or status.
func createPlainly(ctx context.Context, env *harness.Env, name string) error {
	backend, err := env.KV.KVCacheV1alpha1().KVCacheBackends().Create(ctx, harness.NewBackend(name), metav1.CreateOptions{})
	if err != nil {
		return err
	}
	var faults []error
	for _, child := range childrenOf(backend) {
		faults = append(faults, createChild(ctx, env.Kube, child))
	}
	return errors.Join(faults...)
}

func createChild(ctx context.Context, kube kubernetes.Interface, child render.Object) (err error) {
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
	default:
		err = fmt.Errorf("the plain loop cannot create a %T", child)
	}
	return err
}
