//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

// membersForeignStore is a master with one tenant of its own and one member, as someone might run them by hand.
const membersForeignStore = `
printf 'version: 1\ntenants: [{name: theirs, quota: 4242}]\n' >/dev/shm/policy.yaml
mooncake_master -enable_multi_tenants -tenant_quota_connector_type=file -tenant_quota_connector_uri=/dev/shm/policy.yaml &
export MOONCAKE_MASTER=127.0.0.1:50051 MOONCAKE_GLOBAL_SEGMENT_SIZE=64mb MOONCAKE_LOCAL_BUFFER_SIZE=16mb
exec python3 -m mooncake.mooncake_store_service`

func membersStartForeignStore(t *testing.T) corev1.Pod {
	t.Helper()
	pod := env.ClientPod(env.NewNamespace(t, "foreign"))
	pod.Spec.Containers[0].Command = []string{"sh", "-c", membersForeignStore}
	pod.Spec.Containers[0].Env = []corev1.EnvVar{base.FieldEnv("MOONCAKE_LOCAL_HOSTNAME", "status.podIP")}
	pods := env.Kube.CoreV1().Pods(pod.Namespace)
	harness.Eventually(t, "the namespace to take a Pod", func() error {
		_, err := pods.Create(t.Context(), pod, metav1.CreateOptions{})
		return err
	})
	var running corev1.Pod
	harness.Eventually(t, "the store to run", func() error {
		live, err := pods.Get(t.Context(), pod.Name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		running = *live
		return harness.PodReady(running)
	})
	return running
}

func TestMembersOfAnExternalStoreServeABindingAndItsOwnTenantsAreLeftAlone(t *testing.T) {
	t.Parallel()
	store := membersStartForeignStore(t)
	backend := env.NewBackend(t, "external", func(b *v1alpha1.KVCacheBackend) {
		b.Spec.Connection = v1alpha1.Connection{External: &v1alpha1.External{Endpoints: []v1alpha1.Endpoint{
			{Name: v1alpha1.EndpointClient, Address: base.HostPort(store.Status.PodIP, base.RPCPort)},
			{Name: v1alpha1.EndpointAdmin, Address: base.HostPort(store.Status.PodIP, base.AdminPort)},
		}}}
	})
	binding, client := backend.NewTenant(t, "ours")
	client.Put(t, "key", []byte("value"))
	client.RequireValue(t, "key", []byte("value"))
	if status := backend.Get(t).Status; len(status.Members) != 1 || status.Capacity.TotalText != "64Mi" || len(backend.Pods(t)) > 0 {
		t.Errorf("it has Pods, or its status is %+v", status)
	}

	binding.Delete(t)
	binding.WaitGone(t)
	theirs, err := env.Request(t.Context(), store, base.AdminPort, http.MethodGet, "/api/v1/tenant_quotas?tenant_id=theirs", nil)
	if err != nil || !strings.Contains(string(theirs.Body), `"requested_quota_bytes":4242,`) {
		t.Errorf("the store's own tenant is %s (%v)", theirs.Body, err)
	}

	binding.Pool.Delete(t)
	binding.Pool.WaitGone(t)
	backend.Edit(t, func(b *v1alpha1.KVCacheBackend) {
		const closedPort = 9
		b.Spec.Connection.External.Endpoints[1].Address = base.HostPort(store.Status.PodIP, closedPort)
	})
	backend.Wait(t, "Error", func(b *v1alpha1.KVCacheBackend) error {
		if b.Status.Phase != v1alpha1.PhaseError {
			return fmt.Errorf("it is %s", b.Status.Phase)
		}
		return nil
	})
}
