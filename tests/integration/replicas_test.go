package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
)

func replicaHoldingTheLease(t *testing.T) string {
	t.Helper()
	lease := harness.Of(t, env.Kube.CoordinationV1().Leases(harness.Namespace)).Get(harness.OperatorName)
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}

func replicaPasses(t *testing.T, replica *harness.Operator) (passes uint64) {
	t.Helper()
	for _, handler := range replica.Metrics(t)["kvcache_operator_queue_work_seconds"].GetMetric() {
		passes += handler.GetHistogram().GetSampleCount()
	}
	return passes
}

func TestOneReplicaWorksAndAnotherTakesOverWhenItStopsOrDies(t *testing.T) {
	first := env.Operator
	first.AwaitActive(t)
	second := env.StartReplica(t)
	backend := env.Backends(t).Create(harness.NewBackend(harness.Name("handover"))).Name
	env.Backends(t).AwaitReady(backend)
	if worked, stoodBy := replicaPasses(t, first), replicaPasses(t, second); worked == 0 || stoodBy > 0 {
		t.Fatalf("the holder of the Lease made %d passes, and the other replica %d", worked, stoodBy)
	}
	requireRepair := func(by *harness.Operator) {
		t.Helper()
		services := harness.Of(t, env.Kube.CoreV1().Services(harness.StoreNamespace))
		services.Delete(base.LeaderName(backend))
		by.AwaitActive(t)
		services.Await(base.LeaderName(backend), "a new Service", func(*corev1.Service) error { return nil })
	}

	holder := replicaHoldingTheLease(t)
	first.Stop(t)
	if replicaHoldingTheLease(t) == holder {
		t.Error("a clean shutdown did not release the Lease")
	}
	requireRepair(second)

	first.Start(t)
	if first.Active(t) {
		t.Fatal("two replicas are active")
	}
	second.Kill(t)
	requireRepair(first)
}

func TestAReplicaWithoutAnAPIServerIsAliveButNotReady(t *testing.T) {
	t.Parallel()
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	harness.Must(t, os.WriteFile(kubeconfig, fmt.Appendf(nil, `
clusters: [{name: closed, cluster: {server: "https://%s:26443"}}]
contexts: [{name: closed, context: {cluster: closed}}]
current-context: closed`, env.NextIP()), 0o600))

	replica := env.LaunchReplica(t, "--kubeconfig="+kubeconfig)
	harness.Eventually(t, "/healthz to answer", func() error {
		_, err := replica.Get(t.Context(), "/healthz")
		return err
	})
	if _, err := replica.Get(t.Context(), "/readyz"); err == nil || !strings.Contains(err.Error(), "503") {
		t.Errorf("/readyz gave %v, want 503", err)
	}
	replica.Stop(t)
}
