//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

// oversizedStore answers as a master with a great many of everything, each answer under 8 MiB.
const oversizedStore = `
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
many = ",".join(['{"tenant_id":"%d"}' % i for i in range(370000)])
answers = {"/health": '{"status":"ok","service_ready":true}', "/get_segments_detail": '{"segments":[%s]}' % many,
    "/api/v1/tenant_quotas": '{"success":true,"data":[%s]}' % many,
    "/metrics": "".join('mooncake_tenant_evict_bytes_total{tenant_id="%d"} 1\n' % i for i in range(140000))}
class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200); self.end_headers(); self.wfile.write(answers[self.path].encode())
ThreadingHTTPServer(("", 9003), Handler).serve_forever()
`

// It runs alone, since a failure takes the operator down.
func TestLimitsKeepTheOperatorWithinTheChartsMemory(t *testing.T) {
	operator, namespace := env.WaitOperator(t), env.NewNamespace(t, "limits")
	store := env.ClientPod(namespace)
	store.Spec.Containers[0].Command = []string{"python3", "-c", oversizedStore}
	running := env.CreatePod(t, store)
	harness.Eventually(t, "the oversized store", func() error { running = env.Refresh(t, running); return harness.PodReady(running) })
	backend := env.NewBackend(t, "limits", func(b *v1alpha1.KVCacheBackend) {
		b.Spec.Connection = v1alpha1.Connection{External: &v1alpha1.External{Endpoints: []v1alpha1.Endpoint{
			{Name: v1alpha1.EndpointClient, Address: running.Status.PodIP + ":50051"}, {Name: v1alpha1.EndpointAdmin, Address: running.Status.PodIP + ":9003"},
		}}}
	})
	inNamespace := func(b *v1alpha1.KVCachePoolBinding) { b.Namespace = namespace }
	backend.NewPool(t, "1Gi").NewBinding(t, "unlisted", "1Gi", inNamespace)
	backend.Wait(t, "the refusal of its answers", func(b *v1alpha1.KVCacheBackend) error {
		if said := fmt.Sprint(b.Status.Conditions); !strings.Contains(said, "over 10000 entries") {
			return fmt.Errorf("it says %s", said)
		}
		return nil
	})

	// A store whose tenants cannot be listed takes no Pods.
	binding := env.NewBackend(t, "limits-pods").NewPool(t, "64Mi").NewBinding(t, "chat", "64Mi", inNamespace)
	submit := func(variables int) error {
		pod := binding.Injected(env.ClientPod(namespace), "Generic")
		for i := range variables {
			pod.Spec.Containers[0].Env = append(pod.Spec.Containers[0].Env, corev1.EnvVar{Name: fmt.Sprint("V", i)})
		}
		_, err := env.Kube.CoreV1().Pods(namespace).Create(t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		return err
	}
	if err := submit(100_000); err == nil || !strings.Contains(err.Error(), "takes up to") || len(err.Error()) > 400 {
		t.Errorf("a Pod past the limit gave %.500v", err)
	}
	var submitting sync.WaitGroup
	for range 4 {
		submitting.Go(func() {
			if err := submit(4500); err != nil {
				t.Errorf("a Pod within the limit gave %.500v", err)
			}
		})
	}
	submitting.Wait()
	env.RequireUndisturbed(t, operator)
}
