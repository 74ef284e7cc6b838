package ledger

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func expectText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q does not say %q", text, part)
		}
	}
}

// bound returns a settled model with the Bindings a and b, of 100 and 300 bytes.
func bound(t *testing.T, options ...option) *model {
	t.Helper()
	m := newModel(t, options...)
	m.create("a", "a", 100)
	m.create("b", "b", 300)
	m.settle()
	clear(m.counts)
	return m
}

func TestOversubscribedCeilingsShowTheStoresShares(t *testing.T) {
	m := bound(t, func(m *model) { m.master.capacity, m.pool.Spec.Quota.Total = 200, v1alpha1.Size(300) })
	expect(t, "grants", []int64{m.binding("a").Status.EffectiveQuota.Value(), m.binding("b").Status.EffectiveQuota.Value()}, []int64{50, 150})
	expect(t, "granted", m.condition("a", v1alpha1.ConditionQuotaGranted), "True/Proportional")
	expect(t, "within", condition(m.pool.Status.CommonStatus, v1alpha1.ConditionQuotaWithinTotal), "False/Oversubscribed")
	expect(t, "phase", m.pool.Status.Phase, v1alpha1.PhaseReady)
}

func TestAZeroGrantIsNeverReady(t *testing.T) {
	m := bound(t, func(m *model) { m.master.capacity = 0 })
	expect(t, "Binding", m.condition("a", v1alpha1.ConditionReady), "False/ZeroGrant")
	expect(t, "saturated", m.condition("a", v1alpha1.ConditionQuotaSaturated), "False/BelowGrant")
	expect(t, "pool", condition(m.pool.Status.CommonStatus, v1alpha1.ConditionReady), "False/NoCapacity")
}

func TestACeilingAboveThePoolsTotalIsCapped(t *testing.T) {
	m := bound(t, func(m *model) { m.pool.Spec.Quota.Total = v1alpha1.Size(200) })
	expect(t, "quotas", m.quotas(), map[string]int64{"a": 100, "b": 200})
	expect(t, "granted", m.condition("b", v1alpha1.ConditionQuotaGranted), "True/CappedByPool")
}

func TestSizesThatNeverMetTheWebhookStayValid(t *testing.T) {
	for size, want := range map[string]int64{"0": 1, "-5Gi": 1, "1m": 1, "4G": 4e9, "1e30": math.MaxInt64, "64Ei": math.MaxInt64} {
		expect(t, size, bytesOf(resource.MustParse(size)), want)
	}
	expect(t, "sum", plus(math.MaxInt64-1, 5), math.MaxInt64)
}

func TestSaturationShowsAtTheGrantOrOnEviction(t *testing.T) {
	m := bound(t)
	m.write("a", 96)
	m.write("b", 200)
	m.settle()
	expect(t, "a", m.condition("a", v1alpha1.ConditionQuotaSaturated), "True/AtGrant")
	expect(t, "b", m.condition("b", v1alpha1.ConditionQuotaSaturated), "False/BelowGrant")
	expect(t, "a is usable", m.binding("a").Status.Phase, v1alpha1.PhaseReady)

	m.snapshot.Pressed = map[string]bool{m.tenantOf("b"): true}
	_, _ = m.run()
	expect(t, "b after an eviction", m.condition("b", v1alpha1.ConditionQuotaSaturated), "True/AtGrant")
}

func TestUsageReachesStatusOnceInThirtySeconds(t *testing.T) {
	m := bound(t)
	usage := func() []int64 { return []int64{m.binding("b").Status.Usage.Value(), m.pool.Status.Usage.Total.Value()} }
	m.write("b", 10)
	m.settle()
	expect(t, "at first", usage(), []int64{10, 10})

	m.write("b", 20)
	m.now = m.now.Add(29 * time.Second)
	m.settle()
	expect(t, "too soon", usage(), []int64{10, 10})
	p, _ := m.run()
	expect(t, "next pass", p.again, m.now.Add(time.Second))

	m.now = p.again
	m.settle()
	expect(t, "later", usage(), []int64{20, 20})
}

func TestFiguresAreAbsentWhileNoLeaderServes(t *testing.T) {
	m := bound(t)
	m.master.down = true
	m.settle()
	status := m.binding("a").Status
	if status.EffectiveQuota != nil || status.Usage != nil || m.pool.Status.Usage != nil {
		t.Errorf("figures remain: %+v", status)
	}
	expect(t, "ready", m.condition("a", v1alpha1.ConditionReady), "False/WaitingForLeader")
	expect(t, "phase", status.Phase, v1alpha1.PhaseProvisioning)

	m.backend.Status.Phase = v1alpha1.PhaseError
	m.settle()
	expect(t, "phase on a broken backend", m.binding("a").Status.Phase, v1alpha1.PhaseError)
}

func TestARestartedOperatorWritesNothingBeforeOrAfterItsFirstPoll(t *testing.T) {
	for _, options := range [][]option{nil, {withDisks}, {external}, {withoutLedger}} {
		m := bound(t, options...)
		m.pacing, m.snapshot = &pacing{}, nil
		_, _ = m.run()
		m.settle()
		expect(t, "requests", m.counts, nil)
	}
}

func TestWithoutALedgerTheCeilingIsOnlyRecorded(t *testing.T) {
	for _, options := range [][]option{{withoutLedger}, {withoutLedger, external}} {
		m := bound(t, options...)
		expect(t, "first", m.condition("a", v1alpha1.ConditionReady), "True/NotEnforced")
		expect(t, "ceiling", m.binding("a").Status.RequestedQuota.Value(), 100)
		expect(t, "second", m.condition("b", v1alpha1.ConditionDomainExclusive), "False/BackendTaken")
		expectText(t, m.binding("b").Status.PhaseMessage, "team/a", "multiTenancy")
		expect(t, "pool", condition(m.pool.Status.CommonStatus, v1alpha1.ConditionReady), "True/NotEnforced")

		m.remove("a")
		m.wait(1, time.Second)
		expect(t, "successor", m.condition("b", v1alpha1.ConditionReady), "True/NotEnforced")
		expect(t, "store requests", m.counts[opPut]+m.counts[opDelete], 0)
	}
}

func TestARefusedChangeIsReportedWithItsRemedy(t *testing.T) {
	m := bound(t)
	m.master.readOnly = true
	m.setCeiling("a", 200)
	if _, err := m.run(); err == nil {
		t.Error("the pass would not be repeated")
	}
	expect(t, "pool", condition(m.pool.Status.CommonStatus, v1alpha1.ConditionQuotaPolicyWritable), "False/PolicyReadOnly")
	expect(t, "edited", m.condition("a", v1alpha1.ConditionReady), "False/PolicyReadOnly")
	expect(t, "untouched", m.condition("b", v1alpha1.ConditionReady), "True/Granted")
	expect(t, "policy", byDomain(m.policy)["a"], 200)
}
