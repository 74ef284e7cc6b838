package integration

import (
	"fmt"
	"slices"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/stubstore"
)

func leaderEndpointsAt(ip string) []v1alpha1.Endpoint {
	return []v1alpha1.Endpoint{
		{Name: v1alpha1.EndpointClient, Address: base.HostPort(ip, base.RPCPort)},
		{Name: v1alpha1.EndpointAdmin, Address: base.HostPort(ip, base.AdminPort)},
	}
}

func TestLeaderOfAnExternalBackendIsOnlyReported(t *testing.T) {
	t.Parallel()
	f, began := leaderFixture{t: t, name: harness.Name("external")}, time.Now()
	silent, answering := env.NextIP(), env.NextIP()
	master, err := stubstore.Start(base.HostPort(answering, base.AdminPort), stubstore.Options{MultiTenancy: true})
	harness.Must(t, err)
	t.Cleanup(master.Close)

	env.Backends(t).Create(&v1alpha1.KVCacheBackend{
		ObjectMeta: metav1.ObjectMeta{Name: f.name},
		Spec:       v1alpha1.BackendSpec{Connection: v1alpha1.Connection{External: &v1alpha1.External{Endpoints: leaderEndpointsAt(silent)}}},
	})
	f.requireSays(f.awaitFalse(v1alpha1.ConditionLeaderAvailable, "Unreachable"), silent, "connection.external.endpoints")
	env.Backends(t).Await(f.name, "the phase Error", func(b *v1alpha1.KVCacheBackend) error {
		if b.Status.Phase != v1alpha1.PhaseError {
			return fmt.Errorf("it is %s", b.Status.Phase)
		}
		return nil
	})

	f.edit(func(b *v1alpha1.KVCacheBackend) { b.Spec.Connection.External.Endpoints = leaderEndpointsAt(answering) })
	f.awaitFalse(v1alpha1.ConditionLeaderAvailable, v1alpha1.ReasonFailingOver)
	harness.Must(t, master.Promote(""))
	backend := env.Backends(t).AwaitCondition(f.name, v1alpha1.ConditionLeaderAvailable, metav1.ConditionTrue, "Serving")
	if !slices.Equal(backend.Status.Endpoints, leaderEndpointsAt(answering)) {
		t.Errorf("the endpoints are %v", backend.Status.Endpoints)
	}
	for _, write := range env.Writes(t, began, f.name) {
		if write.Object.Namespace == harness.StoreNamespace {
			t.Errorf("an external backend caused %s", write)
		}
	}
}
