package ledger

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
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
	m.failover(map[string]int64{"b0": 100, "b1": 5})
	m.poll()
	_, _ = m.run()
	expect(t, "quotas", m.quotas(), m.policy)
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
	expect(t, "grant", m.binding("b1").Status.EffectiveQuota.Value(), m.snapshot.Quotas.Value["b1"].EffectiveBytes)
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

func longest(prefix string) (domains []v1alpha1.Domain) {
	for i := range v1alpha1.MaxBindingsPerBackend {
		domains = append(domains, v1alpha1.Domain{Name: fmt.Sprintf("%s%062d", prefix, i), BlockSize: 1 << 20, DType: strings.Repeat("x", 32)})
	}
	return domains
}

func TestAFullRecordHoldsAReleaseAndSaysWhy(t *testing.T) {
	m := bound(t, withDisks)
	m.saved.Serial, m.saved.Ledger = m.saved.Serial+1, v1alpha1.LedgerStatus{Retired: longest("r")}
	m.remove("a")
	m.now = m.now.Add(time.Hour)
	m.settle()
	expect(t, "releasable", m.condition("a", v1alpha1.ConditionReleasable), "False/RecordFull")
	expect(t, "quota", m.quotas()["a"], retiredQuota)
}

// The fullest ledger has the most Bindings, retired domains, pending removals and strays, all with the longest names.
func TestTheFullestLedgerFitsItsConfigMapAndStatus(t *testing.T) {
	m := newModel(t, withDisks)
	m.pool.Spec.Quota.Total = v1alpha1.Size(math.MaxInt64)
	m.backend.Status.Ledger = &v1alpha1.LedgerStatus{Retired: longest("r"), PendingRemovals: longest("p")}
	for _, domain := range longest("b") {
		m.create(domain.Name, domain.Name, math.MaxInt64)
		m.bindings[len(m.bindings)-1].Finalizers = []string{v1alpha1.Finalizer}
	}
	o := m.observe()
	for _, domain := range append(longest("s"), longest("t")...) {
		o.policyTenants = append(o.policyTenants, domain.Name)
	}
	o.ledger, _ = o.recall()
	plan := decide(o, nil)
	expect(t, "tenants", len(plan.quotas), 4*v1alpha1.MaxBindingsPerBackend)

	if size := len(leaderrender.Policy(base.DefaultConfig(), m.backend, plan.quotas).Data[base.PolicyKey]); size > corev1.MaxSecretSize {
		t.Errorf("the policy has %d bytes", size)
	}
	// etcd takes 1.5 MiB, and the rest of a backend needs room too.
	if record, err := json.Marshal(plan.record()); err != nil || len(record) > 768<<10 {
		t.Errorf("the record has %d bytes: %v", len(record), err)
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
