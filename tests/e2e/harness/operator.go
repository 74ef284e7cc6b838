package harness

import (
	"context"
	"fmt"
	"net/http"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

const operatorHTTPPort = 8080

func (e *Env) operatorPods() ([]corev1.Pod, error) {
	return e.listPods(context.Background(), OperatorNamespace, "app.kubernetes.io/name="+OperatorName)
}

// WaitOperator returns the operator's one Pod once it is Ready and the API server reaches its webhook.
func (e *Env) WaitOperator(t testing.TB) (operator corev1.Pod) {
	t.Helper()
	probe := &v1alpha1.KVCachePool{
		ObjectMeta: suiteMeta("", UniqueName("probe")),
		Spec:       v1alpha1.PoolSpec{Backends: []string{"probe"}, Quota: v1alpha1.PoolQuota{Total: resource.MustParse("1Gi")}},
	}
	Eventually(t, "the operator", func() error {
		pods, err := e.operatorPods()
		if err != nil {
			return err
		}
		if len(pods) != 1 {
			return fmt.Errorf("it has %d Pods", len(pods))
		}
		operator = pods[0]
		if err := PodReady(operator); err != nil {
			return err
		}
		_, err = e.KVCache.KVCachePools().Create(context.Background(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	})
	return operator
}

func (e *Env) scaleOperator(t testing.TB, replicas int) {
	t.Helper()
	// Helm's own field manager, so that a later upgrade meets no conflict over the field.
	_, err := e.Kube.AppsV1().Deployments(OperatorNamespace).Patch(context.Background(), OperatorName, types.MergePatchType,
		fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, replicas), metav1.PatchOptions{FieldManager: "helm"})
	check(t, "scaling the operator", err)
}

// StopOperator returns once no operator runs. Its webhook is down too, so no spec can be created or changed
// until StartOperator, which also runs when the test ends.
func (e *Env) StopOperator(t testing.TB) {
	t.Helper()
	t.Cleanup(func() { e.StartOperator(t) })
	e.scaleOperator(t, 0)
	Eventually(t, "the operator to stop", func() error {
		pods, err := e.operatorPods()
		if err == nil && len(pods) > 0 {
			return fmt.Errorf("%s", summary(pods[0]))
		}
		return err
	})
}

// StartOperator undoes StopOperator.
func (e *Env) StartOperator(t testing.TB) {
	t.Helper()
	e.scaleOperator(t, 1)
	e.WaitOperator(t)
}

// KillOperator ends the operator with SIGKILL and waits for its successor. To save time it also removes
// the dead Pod, which spares the kubelet's back-off, and the dead process's Lease.
func (e *Env) KillOperator(t testing.TB) {
	t.Helper()
	pod := e.WaitOperator(t)
	e.KillContainer(t, pod)
	if err := e.Kube.CoordinationV1().Leases(OperatorNamespace).Delete(context.Background(), OperatorName, metav1.DeleteOptions{}); !apierrors.IsNotFound(err) {
		check(t, "deleting the operator's Lease", err)
	}
	check(t, "deleting the operator's Pod",
		e.Kube.CoreV1().Pods(pod.Namespace).Delete(context.Background(), pod.Name, metav1.DeleteOptions{GracePeriodSeconds: ptr.To[int64](0)}))
	e.WaitOperator(t)
}

// OperatorMetrics returns the text of the operator's /metrics.
func (e *Env) OperatorMetrics(t testing.TB) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	response, err := e.Request(ctx, e.WaitOperator(t), operatorHTTPPort, http.MethodGet, "/metrics", nil)
	check(t, "reading the operator's metrics", err)
	return string(response.Body)
}

// UpgradeOperator runs helm upgrade to another image, and back again when the test ends.
func (e *Env) UpgradeOperator(t testing.TB, image string) {
	t.Helper()
	t.Cleanup(func() { e.InstallOperator(t, e.Images.Operator) })
	e.InstallOperator(t, image)
}

// InstallOperator installs or upgrades this checkout's chart, or the one given, with the tests' values, and waits for it.
func (e *Env) InstallOperator(t testing.TB, image string, chart ...string) {
	t.Helper()
	MustRun(t, e.Root+"/tests/e2e/install.sh", append([]string{image, e.StableNode}, chart...)...)
	e.WaitOperator(t)
}
