//go:build engines

package engines

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

func TestVLLMSharesAcrossNamespacesThroughTheQuickstart(t *testing.T) {
	requireNoRouteOut(t)
	env.EnforcePolicies(t)
	binding := env.Quickstart(t)
	dev, third := binding.From(env.NewNamespace(t, "dev")), binding.From(env.NewNamespace(t, "third"))
	for _, namespace := range []string{binding.Namespace, dev.Namespace, third.Namespace} {
		allowHostPaths(t, namespace)
	}
	binding.ShareWith(t, dev.Namespace)
	s := &service{server: &vLLM, backend: binding.Pool.Backend, binding: binding, prompts: new(0)}
	s.writer, s.reader = vLLM.create(t, binding, usualReplica), vLLM.create(t, dev, usualReplica)
	s.writer.waitServing(t)
	s.reader.waitServing(t)
	s.requireHit(t, s.store(t))

	p := s.store(t)
	s.backend.HandOver(t, s.backend.DeleteLeader(t))
	s.backend.WaitReady(t)
	s.requireHit(t, p)

	t.Log("a third namespace cannot name the Binding, and misses with one of its own")
	_, err := env.Kube.CoreV1().Pods(third.Namespace).Create(t.Context(), third.Injected(env.ClientPod(third.Namespace), "vLLM"), metav1.CreateOptions{})
	if !strings.Contains(fmt.Sprint(err), "shares no KVCachePoolBinding") {
		t.Errorf("its Pod got: %v", err)
	}
	s.strangerMisses(t, binding.Pool.NewBinding(t, "third", "256Mi", func(b *v1alpha1.KVCachePoolBinding) { b.Namespace = third.Namespace }), usualReplica)
}
