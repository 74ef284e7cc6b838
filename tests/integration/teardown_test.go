package integration

import (
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness/kubelet"
)

func teardownBackend(t *testing.T) string {
	t.Helper()
	name := env.Backends(t).Create(harness.NewBackend(harness.Name("teardown"))).Name
	env.Backends(t).AwaitReady(name)
	return name
}

func teardownAwaitMessage(t *testing.T, backend, want string) {
	t.Helper()
	env.Backends(t).Await(backend, "the phase message", func(b *v1alpha1.KVCacheBackend) error {
		if b.Status.Phase != v1alpha1.PhaseDeleting || !strings.Contains(b.Status.PhaseMessage, want) {
			return fmt.Errorf("%s: %s", b.Status.Phase, b.Status.PhaseMessage)
		}
		return nil
	})
}

func teardownDeployments(t *testing.T) harness.Objects[*appsv1.Deployment] {
	t.Helper()
	return harness.Of(t, env.Kube.AppsV1().Deployments(harness.StoreNamespace))
}

func TestTeardownWaitsForPoolsThenMembersThenTheLeader(t *testing.T) {
	t.Parallel()
	name := teardownBackend(t)
	pool := env.Pools(t).Create(harness.NewPool(name, name, "1Gi"))
	stopMembers := env.Kubelet.Inject(t, name, kubelet.OnComponent(base.ComponentMember, kubelet.Fault{StayTerminating: true}))
	stopLeader := env.Kubelet.Inject(t, name, kubelet.OnComponent(base.ComponentLeader, kubelet.Fault{StayTerminating: true}))

	env.Backends(t).Delete(name)
	teardownAwaitMessage(t, name, "KVCachePool "+pool.Name)
	harness.Of(t, env.Kube.AppsV1().DaemonSets(harness.StoreNamespace)).Get(base.MemberName(name, "default"))

	env.Pools(t).Delete(pool.Name)
	teardownAwaitMessage(t, name, "member Pods")
	teardownDeployments(t).Get(base.LeaderName(name))

	stopMembers()
	teardownAwaitMessage(t, name, "leader Pods")
	harness.Of(t, env.Kube.RbacV1().Roles(harness.StoreNamespace)).Get(base.LeaderName(name))

	stopLeader()
	env.Backends(t).AwaitGone(name)
	if left := len(env.Pods(t, name, "leader")) + len(env.Pods(t, name, "member")); left > 0 {
		t.Errorf("%d Pods outlived their backend", left)
	}
}

func TestTeardownEndsThoughANodeNeverConfirms(t *testing.T) {
	t.Parallel()
	name := teardownBackend(t)
	silent := env.Pods(t, name, "member")[0].Name
	env.Kubelet.Inject(t, name, kubelet.OnPod(silent, kubelet.Fault{Hang: true}))
	env.Backends(t).Delete(name)
	teardownAwaitMessage(t, name, "member Pods")
	// A shorter grace period spares the test most of the wait.
	harness.Must(t, env.Kube.CoreV1().Pods(harness.StoreNamespace).Delete(t.Context(), silent, *metav1.NewDeleteOptions(1)))

	env.Backends(t).AwaitGone(name)
	harness.Eventually(t, "an Event names the Pod", func() error {
		events, err := env.Kube.CoreV1().Events(corev1.NamespaceDefault).List(t.Context(),
			metav1.ListOptions{FieldSelector: "reason=PodAbandoned,involvedObject.name=" + name})
		if err == nil && (len(events.Items) != 1 || !strings.Contains(events.Items[0].Message, silent)) {
			err = fmt.Errorf("got %v", events.Items)
		}
		return err
	})
}

func TestDeletingInTheForegroundIsRefusedUntilThePoolsHaveGone(t *testing.T) {
	t.Parallel()
	name := teardownBackend(t)
	pool := env.Pools(t).Create(harness.NewPool(name, name, "1Gi"))
	prune := func() error {
		return env.KV.KVCacheV1alpha1().KVCacheBackends().Delete(t.Context(), name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationForeground)})
	}
	if err := prune(); err == nil || !strings.Contains(err.Error(), "KVCachePool "+pool.Name) {
		t.Fatalf("under a pool the deletion gives %v", err)
	}
	env.Pools(t).Delete(pool.Name)
	env.Pools(t).AwaitGone(pool.Name)
	harness.Must(t, prune())
	env.Backends(t).AwaitGone(name)
	teardownDeployments(t).AwaitGone(base.LeaderName(name))
}

func TestDeletingWithOrphansLeavesTheStoreRunning(t *testing.T) {
	t.Parallel()
	name := teardownBackend(t)
	t.Cleanup(func() {
		teardownDeployments(t).Delete(base.LeaderName(name))
		harness.Of(t, env.Kube.AppsV1().DaemonSets(harness.StoreNamespace)).Delete(base.MemberName(name, "default"))
	})
	serving, _ := env.AwaitMaster(t, name)
	harness.Must(t, env.KV.KVCacheV1alpha1().KVCacheBackends().Delete(t.Context(), name,
		metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}))
	env.Backends(t).AwaitGone(name)
	harness.Consistently(t, time.Second, "the leader serves", func() error {
		if masters := env.Kubelet.Serving(name); masters[serving] == nil {
			return fmt.Errorf("serving: %v", masters)
		}
		return nil
	})
	teardownDeployments(t).Get(base.LeaderName(name))
}
