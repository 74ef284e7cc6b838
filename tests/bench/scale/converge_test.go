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

// TestConvergence gives each side a new cluster and a warm-up. kube-controller-manager stays off:
// making Pods would slow both sides alike, and so flatter the ratio.
func TestConvergence(t *testing.T) {
	var operator, plain time.Duration
	t.Run("operator", func(t *testing.T) {
		env := startCluster(t, harness.Options{WithoutControllers: true})
		operator = converge(t, env, func(prefix string, count int) { createBackends(t, env, prefix, count) })
	})
	t.Run("plain", func(t *testing.T) {
		env := startCluster(t, harness.Options{WithoutControllers: true})
		idleHandlers(t, env)
		// With the operator's account, both sides pay the same for authorization and the audit log.
		kube := kubernetes.NewForConfigOrDie(env.OperatorConfig)
		env.WithoutWebhooks(t, func() {
			plain = converge(t, env, func(prefix string, count int) {
				inParallel(t, count, func(i int) error { return createPlainly(t.Context(), env, kube, nameOf(prefix, i)) })
			})
		})
	})
	if operator > 0 && plain > 0 {
		figures.Record(t, "converge_seconds", operator.Seconds())
		figures.Record(t, "converge_baseline_seconds", plain.Seconds())
		figures.Record(t, "converge_ratio", operator.Seconds()/plain.Seconds())
	}
}

// converge returns the time from the first backend's creation to that of the last child.
func converge(t *testing.T, env *harness.Env, create func(prefix string, count int)) (took time.Duration) {
	t.Helper()
	children := len(childrenOf(harness.NewBackend("any")))
	var began time.Time
	for _, count := range []int{backends / 10, backends} {
		began = time.Now()
		create(fmt.Sprint("of", count), count)
		took = awaitChildren(t, env, began, count*children).Sub(began)
		env.AwaitQuiet(t, "", 2*time.Second)
	}
	logRequests(t, env, began)
	return took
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
		t.Fatalf("%d children were made, and %d are rendered (error: %v)", got, want, err)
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
func createPlainly(ctx context.Context, env *harness.Env, kube kubernetes.Interface, name string) error {
	backend, err := env.KV.KVCacheV1alpha1().KVCacheBackends().Create(ctx, harness.NewBackend(name), metav1.CreateOptions{})
	if err != nil {
		return err
	}
	var faults []error
	for _, child := range childrenOf(backend) {
		faults = append(faults, createChild(ctx, kube, child))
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
