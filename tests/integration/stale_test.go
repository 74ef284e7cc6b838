package integration

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
)

// Each kind has a watch of its own, so the operator may learn of two changes in the wrong order.
func TestABindingDeletedAfterItsBackendKeepsItsKeysThoughTheCacheIsBehind(t *testing.T) {
	relay := env.RestartBehindRelay(t)
	r := newLedgerRig(t)
	master := r.start("chat")
	env.Backends(t).AwaitReady(r.name)
	harness.Must(t, master.Write("chat", 100))
	env.AwaitQuiet(t, r.name, time.Second)

	catchUp := relay.Hold(t, "kvcachebackends")
	env.Backends(t).Update(r.name, func(b *v1alpha1.KVCacheBackend) { b.Finalizers = nil })
	harness.Must(t, env.KV.KVCacheV1alpha1().KVCacheBackends().Delete(t.Context(), r.name,
		metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}))
	env.Backends(t).AwaitGone(r.name)
	r.bindings.Delete("chat")
	env.AwaitQuiet(t, r.name, 2*time.Second)
	catchUp()
	r.bindings.AwaitGone("chat")

	r.createBackend()
	r.awaitRecord("&{Tenants:[] PendingRemovals:[] Retired:[] Kept:[chat]}")
	r.bind("chat", "1Gi")
	r.bindings.AwaitReady("chat")
	if master.Used("chat") != 100 {
		t.Errorf("%v were purged", master.Purged())
	}
}
