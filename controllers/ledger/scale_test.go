package ledger

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
)

func populated(t reporter, bindings int, options ...option) *model {
	m := newModel(t, options...)
	for i := range bindings {
		m.create(fmt.Sprint("b", i), fmt.Sprint("b", i), 100)
	}
	m.settle()
	clear(m.counts)
	return m
}

func TestAnEditAmongAThousandSendsOnePutAndOneStatus(t *testing.T) {
	m := populated(t, 1000)
	m.setCeiling("b500", 200)
	m.settle()
	expect(t, "requests", m.counts, map[string]int{opLeader: 1, opPut: 1, opList: 1, opPolicy: 1, opBinding: 1})
}

func TestANewLeaderGetsAllItsQuotasInOnePass(t *testing.T) {
	m := populated(t, 3*batch)
	m.failover(map[string]int64{m.tenantOf("b0"): 100, m.tenantOf("b1"): 5})
	m.poll()
	_, _ = m.run()
	expect(t, "quotas", m.requests(), m.policy)
	expect(t, "puts", m.counts[opPut], 3*batch-1)
}

func TestShiftingGrantsAreWrittenInTurns(t *testing.T) {
	m := populated(t, 100, func(m *model) { m.master.capacity = 9000 })
	for edit := range int64(5) {
		m.setCeiling("b0", 1000*(edit+1))
		m.settle()
	}
	if writes := m.counts[opBinding]; writes > 105 {
		t.Errorf("five edits at once cost %d status writes", writes)
	}
	m.now = m.now.Add(100 * grantPause)
	m.settle()
	expect(t, "grant", m.binding("b1").Status.EffectiveQuota.Value(), m.snapshot.Quotas.Value[m.tenantOf("b1")].EffectiveBytes)
}

func TestPassesOverManyBindingsAreSpacedAfterABurst(t *testing.T) {
	m, now := &pacing{bindings: 1000}, time.Unix(0, 0)
	for range passBurst {
		expect(t, "within the burst", m.wait(now), 0)
	}
	wait := m.wait(now)
	expect(t, "after it", wait, 1000*passPause)
	expect(t, "after the wait", m.wait(now.Add(wait)), 0)
}

func TestTheNewestBindingPastTheLimitGetsNoTenant(t *testing.T) {
	m := populated(t, v1alpha1.MaxBindingsPerBackend+1)
	expect(t, "tenants", len(m.policy), v1alpha1.MaxBindingsPerBackend)
	expect(t, "newest", m.condition(fmt.Sprint("b", v1alpha1.MaxBindingsPerBackend), v1alpha1.ConditionDomainExclusive), "False/LimitReached")
	expect(t, "listed users", len(m.pool.Status.UsedBy), v1alpha1.MaxUsedBy)
}

func longest(prefix string, in state) map[string]entry {
	entries := map[string]entry{}
	for i := range v1alpha1.MaxBindingsPerBackend {
		domain := v1alpha1.Domain{Name: fmt.Sprintf("%s%062d", prefix, i), BlockSize: 1 << 20, DType: strings.Repeat("x", 32)}
		entries[tenants.New(domain.Name)] = entry{ownerFrom(base.Hash(i), domain), in}
	}
	return entries
}

func TestAFullRecordHoldsAReleaseAndSaysWhy(t *testing.T) {
	m := bound(t, withDisks)
	m.saved.Serial++
	maps.Copy(m.saved.Tenants, longest("r", retired))
	m.remove("a")
	m.now = m.now.Add(time.Hour)
	m.settle()
	expect(t, "releasable", m.condition("a", v1alpha1.ConditionReleasable), "False/RecordFull")
	expect(t, "quota", m.quotas()["a"], 100)
}

// The fullest ledger has the most tenants that are held and that are released, and a whole history, all with the longest names.
func TestTheFullestLedgerFitsItsConfigMapsAndStatus(t *testing.T) {
	record, quotas := savedRecord{Store: "external", Tenants: longest("r", retired)}, map[string]int64{}
	maps.Copy(record.Tenants, longest("k", kept))
	for tenant := range record.Tenants {
		quotas[tenant] = math.MaxInt64
	}
	record.Releases = slices.Repeat([]v1alpha1.Release{{
		Tenant: strings.Repeat("t", 68), Binding: strings.Repeat("b", 317), Cause: v1alpha1.ReleaseUnshared, Time: metav1.Now(),
		Size: new(v1alpha1.Size(math.MaxInt64)), RemovedKeys: math.MaxInt64, GoneAt: new(metav1.Now()),
	}}, v1alpha1.MaxReleases)
	saved, _ := json.Marshal(record)
	shown, _ := json.Marshal(record.shown())
	policy := leaderrender.Policy(base.DefaultConfig(), newModel(t).backend, quotas).Data[base.PolicyKey]
	// etcd takes 1.5 MiB, and the rest of a backend needs room too.
	if len(saved) > corev1.MaxSecretSize || len(policy) > corev1.MaxSecretSize || len(shown) > 768<<10 {
		t.Errorf("the record has %d bytes, the policy %d and the status %d", len(saved), len(policy), len(shown))
	}
}

func BenchmarkSettledPass(b *testing.B) {
	for _, bindings := range []int{100, 1000} {
		b.Run(fmt.Sprint(bindings), func(b *testing.B) {
			m := populated(b, bindings)
			b.ReportAllocs()
			for b.Loop() {
				_, _ = m.run()
			}
		})
	}
}
