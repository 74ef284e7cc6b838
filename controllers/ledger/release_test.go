package ledger

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

var domainA = []v1alpha1.Domain{{Name: "a", BlockSize: 16, DType: "float16"}}

func TestOnePassReleasesABindingAndLeavesARecordOfWhatWasRemoved(t *testing.T) {
	m := bound(t)
	m.write("a", 50)
	m.poll()
	tenant, now := m.binding("a").Status.Tenant, metav1.NewTime(m.now)
	m.remove("a")
	_, _ = m.run()
	expect(t, "Bindings", len(m.bindings), 1)
	expect(t, "quotas", m.quotas(), map[string]int64{"b": 300})
	m.restore()
	m.wait(2, time.Hour)
	expect(t, "record", m.record().Releases, []v1alpha1.Release{{
		Tenant: tenant, Binding: "team/a", Cause: v1alpha1.ReleaseDeleted, Time: now, Size: new(v1alpha1.Size(50)), RemovedKeys: 50, GoneAt: &now,
	}})
}

func TestABindingStaysUntilItsRemovalIsOnRecord(t *testing.T) {
	m := bound(t)
	m.write("a", 50)
	m.master.down = true
	m.poll()
	m.remove("a")
	m.faults = map[string]fault{opSave: lostRequest}
	_, _ = m.run()
	expect(t, "Bindings without a record", len(m.bindings), 2)

	m.faults = nil
	m.create("heir", "a", 70)
	m.settle()
	expect(t, "pending", m.record().PendingRemovals, domainA)
	expect(t, "heir", m.condition("heir", v1alpha1.ConditionDomainExclusive), "True/Exclusive")

	m.master.down = false
	m.settle()
	expect(t, "quotas", m.quotas(), map[string]int64{"a": 70, "b": 300})
	expect(t, "inherited bytes", m.reads("heir"), 0)
	expect(t, "pending", m.record().PendingRemovals, nil)
}

func TestAWriteUnderWayDelaysTheRemovalButNotTheRelease(t *testing.T) {
	m := bound(t)
	m.write("a", 50)
	m.master.stuck = true
	m.remove("a")
	m.settle()
	expect(t, "Bindings", len(m.bindings), 1)
	expect(t, "quotas", m.quotas(), map[string]int64{"a": 1, "b": 300})

	m.master.stuck = false
	p, _ := m.run()
	m.now = p.again
	m.settle()
	expect(t, "quotas later", m.quotas(), map[string]int64{"b": 300})
}

func TestADomainIsRetiredWhereItCannotBePurged(t *testing.T) {
	for name, option := range map[string]option{"disks": withDisks, "external": external} {
		t.Run(name, func(t *testing.T) {
			m := bound(t, option)
			m.write("a", 50)
			m.remove("a")
			m.settle()
			expect(t, "retired", m.record().Retired, domainA)
			expect(t, "quotas", m.quotas(), map[string]int64{"a": 1, "b": 300})

			for _, heir := range []string{"a", "other"} {
				m.create(heir, "a", 80)
				m.wait(1, time.Minute)
				expect(t, heir, m.condition(heir, v1alpha1.ConditionReady), "True/Granted")
				expect(t, "inherited bytes", m.reads(heir), 0)
				m.write(heir, 50)
				m.remove(heir)
				m.settle()
			}
		})
	}
}

func TestAPendingRemovalIsRetiredOnceADiskAppears(t *testing.T) {
	m := bound(t)
	m.write("a", 50)
	m.master.down = true
	m.remove("a")
	m.poll()
	m.settle()
	withDisks(m)
	m.master.down = false
	m.settle()
	expect(t, "retired and pending", [][]v1alpha1.Domain{m.record().Retired, m.record().PendingRemovals}, [][]v1alpha1.Domain{domainA, nil})
}

func TestABindingRemovedByForceLeavesItsDiskTenantRegistered(t *testing.T) {
	m := bound(t, withDisks)
	m.write("a", 50)
	m.master.down, m.bindings = true, nil
	m.settle()
	m.failover(m.policy)
	m.settle()
	expect(t, "before the disks are known", m.quotas(), map[string]int64{"a": 1, "b": 1})
	m.now = m.now.Add(DefaultUnexplainedFor)
	m.settle()
	expect(t, "policy", byDomain(m.policy), map[string]int64{"a": 1, "b": 1})
	expect(t, "retired", len(m.record().Retired), 2)
}

func TestTheTenantOfABindingWhosePoolIsAwayIsNeverReleased(t *testing.T) {
	m := bound(t)
	m.write("a", 50)
	m.poolless.Insert(m.binding("a").UID)
	m.wait(3, DefaultUnexplainedFor)
	m.poolless.Clear()
	m.settle()
	expect(t, "bytes and quota", []int64{m.reads("a"), m.quotas()["a"]}, []int64{50, 100})
}

func TestAMasterThatHasLostItsLedgerIsNotPurged(t *testing.T) {
	m := bound(t)
	m.write("a", 50)
	m.remove("a")
	m.master.ledgerOff = true
	_, _ = m.run()
	expect(t, "purges", m.counts[opPurge], 0)
}

func TestAPodHoldsItsBindingAndABindingItsPool(t *testing.T) {
	m := bound(t)
	m.users[m.binding("a").UID] = []v1alpha1.Reference{{Kind: "Pod", Namespace: "team", Name: "engine"}}
	m.pool.DeletionTimestamp = new(metav1.NewTime(m.now))
	m.remove("a")
	m.remove("b")
	m.settle()
	expect(t, "quotas", m.quotas(), map[string]int64{"a": 100})
	expectText(t, m.binding("a").Status.PhaseMessage, "Pod team/engine")
	expectText(t, m.pool.Status.PhaseMessage, "Binding team/a")

	clear(m.users)
	m.settle()
	if len(m.bindings) > 0 || m.pool != nil {
		t.Errorf("left: %v, %v", m.bindings, m.pool)
	}
}

func TestTheOlderOfTwoRacersKeepsTheDomain(t *testing.T) {
	for _, gap := range []time.Duration{0, time.Second} {
		m := newModel(t)
		m.create("older", "a", 100)
		m.now = m.now.Add(gap)
		m.create("newer", "a", 200)
		m.settle()
		expect(t, "loser", m.condition("newer", v1alpha1.ConditionDomainExclusive), "False/DomainTaken")
		expectText(t, m.binding("newer").Status.PhaseMessage, "team/older")

		m.write("older", 50)
		m.remove("newer")
		m.settle()
		expect(t, "quota and bytes", []int64{m.quotas()["a"], m.reads("older")}, []int64{100, 50})
	}
}

func TestAnOlderBindingThatArrivesLateTakesNothingOver(t *testing.T) {
	m := bound(t)
	m.create("late", "a", 200)
	m.binding("late").CreationTimestamp = metav1.NewTime(m.now.Add(-time.Hour))
	m.settle()
	expect(t, "late", m.condition("late", v1alpha1.ConditionDomainExclusive), "False/DomainTaken")
}

func TestAnExternalTenantIsOnRecordBeforeItIsMade(t *testing.T) {
	m := bound(t, external)
	m.create("c", "c", 100)
	m.faults = map[string]fault{opSave: lostRequest}
	_, _ = m.run()
	expect(t, "puts", m.counts[opPut], 0)
}

func TestAnExternalTenantMadeSinceTheLastPollIsNotTakenOver(t *testing.T) {
	m := bound(t, external)
	m.master.tenants["default"] = &tenant{requested: 5}
	m.create("c", "default", 100)
	_, _ = m.run()
	expect(t, "standing", m.condition("c", v1alpha1.ConditionDomainExclusive), "False/ForeignTenant")
	m.remove("c")
	m.settle()
	expect(t, "quota", m.quotas()["default"], 5)
}

func TestATenantThatCannotBePurgedIsDroppedOnceItsKeysAreEvicted(t *testing.T) {
	m := bound(t, withoutRemoveAll)
	m.write("a", 50)
	tenant := m.tenantOf("a")
	m.remove("a")
	m.wait(2, time.Minute)
	expect(t, "quotas", m.quotas(), map[string]int64{"a": 1, "b": 300})
	m.master.tenants[tenant].written = written{}
	m.wait(1, time.Minute)
	expect(t, "quotas later", m.quotas(), map[string]int64{"b": 300})
}
