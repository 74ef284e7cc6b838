//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

// These two stop the operator, so they run alone.

func TestLedgerQuotasOutliveAFailover(t *testing.T) {
	ledgerQuotasOutliveAFailover(t, v1alpha1.ElectionKubernetes)
}

func TestSupervisorQuotasOutliveAFailover(t *testing.T) {
	ledgerQuotasOutliveAFailover(t, v1alpha1.ElectionSupervisor)
}

func ledgerQuotasOutliveAFailover(t *testing.T, mode v1alpha1.ElectionBackend) {
	backend := env.NewBackend(t, "ledger-failover", harness.Election(mode, 2))
	pool := backend.NewPool(t, "64Mi")
	kept, doomed := pool.NewBinding(t, "kept", "8Mi"), pool.NewBinding(t, "doomed", "8Mi")
	lateNamespace := env.NewNamespace(t, backend.Name)
	backend.WaitStandbys(t, 1)
	ledgerWaitQuotas(t, backend, map[string]int64{"kept": 8 * ledgerMi, "doomed": 8 * ledgerMi})
	ledgerDeliverPolicy(t, backend, `"doomed.`)

	t.Log("the standby's file has a deleted tenant, and lacks one made a moment before the failover")
	leader := backend.WaitServing(t)
	doomed.Delete(t)
	doomed.WaitGone(t)
	pool.NewBinding(t, "late", "4Mi", func(b *v1alpha1.KVCachePoolBinding) { b.Namespace = lateNamespace })
	env.DeletePod(t, leader)
	leader = backend.WaitServing(t, leader)
	served := time.Now()
	want := map[string]int64{"kept": 8 * ledgerMi, "late": 4 * ledgerMi}
	ledgerWaitQuotas(t, backend, want)
	t.Logf("the ledger was right %s after the new leader was seen to serve", time.Since(served).Round(time.Millisecond))

	t.Log("a quota changed by hand is put back, and a tenant made by hand removed")
	for _, tenant := range []string{kept.Tenant(t), "by-hand"} {
		if answer := backend.Admin(t, http.MethodPut, "/api/v1/tenant_quotas?tenant_id="+tenant, `{"requested_quota_bytes":5}`); answer.Status != http.StatusOK {
			t.Fatalf("the leader answered %d: %s", answer.Status, answer.Body)
		}
	}
	ledgerWaitQuotas(t, backend, want)

	t.Log("with the operator stopped, the winner has a ceiling that was set after its own start")
	backend.WaitStandbys(t, 1)
	ledgerSetCeiling(t, kept, "12Mi")
	want["kept"] = 12 * ledgerMi
	ledgerDeliverPolicy(t, backend, fmt.Sprint(want["kept"]))
	before := harness.Lives(backend.LeaderPods(t)...)
	env.StopOperator(t)
	// The dead leader's replacement would start with the new file, and prove nothing if it won.
	env.Kubectl(t, "cordon", "-l", "!node-role.kubernetes.io/control-plane")
	t.Cleanup(func() { env.Kubectl(t, "uncordon", "-l", "!node-role.kubernetes.io/control-plane") })
	env.DeletePod(t, leader)
	winner := backend.WaitServing(t, leader)
	env.Kubectl(t, "uncordon", "-l", "!node-role.kubernetes.io/control-plane")
	if harness.Lives(winner)[winner.Name] != before[winner.Name] {
		t.Errorf("the winner %s is not the standby that was running", winner.Name)
	}
	if got := backend.Quotas(t); !maps.Equal(got, want) {
		t.Errorf("the winner has %v, want %v", got, want)
	}
}

// ledgerDeliverPolicy waits until every leader Pod's mounted policy holds some text. A changed
// annotation makes the kubelet refresh a Pod's volumes now, instead of within a minute.
func ledgerDeliverPolicy(t *testing.T, backend *harness.Backend, text string) {
	t.Helper()
	for _, pod := range backend.LeaderPods(t) {
		harness.Eventually(t, "the policy to reach "+pod.Name, func() error {
			env.Kubectl(t, "annotate", "--overwrite", "-n", pod.Namespace, "pod", pod.Name, "e2e.kvcache-operator.io/sync="+harness.UniqueName("at"))
			if policy := env.Exec(t, pod, "cat", "/etc/kvcache/policy/"+base.PolicyKey); !strings.Contains(policy, text) {
				return fmt.Errorf("it has:\n%s", policy)
			}
			return nil
		})
	}
}
