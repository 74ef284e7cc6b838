package ledger

import (
	"testing"
	"time"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

func (m *model) askForFlush(name, suffix string) {
	m.edit(name, func(b *v1alpha1.KVCachePoolBinding) {
		b.Annotations = map[string]string{v1alpha1.AnnotationFlush: string(b.UID) + "/" + m.nextVersion() + suffix}
	})
}

func (m *model) shareWith(name string, namespaces ...string) {
	m.edit(name, func(b *v1alpha1.KVCachePoolBinding) { b.Spec.SharedWith = namespaces })
	m.wait(1, 2*time.Second)
}

func TestOnlyTheDomainDefaultHasATenantThatCanBeGuessed(t *testing.T) {
	m := bound(t)
	m.create("plain", "default", 10)
	m.settle()
	expect(t, "tenant", m.tenantOf("plain"), "default")
	expect(t, "reach", []v1alpha1.Reach{m.binding("a").Status.Reach, m.binding("plain").Status.Reach}, []v1alpha1.Reach{v1alpha1.ReachOwn, v1alpha1.ReachBound})
	expect(t, "safety", []string{m.condition("a", v1alpha1.ConditionSafeSettings), m.condition("plain", v1alpha1.ConditionSafeSettings)}, []string{"absent", "False/LessSafeThanDefault"})
	if requests := m.requests(); requests["a"]+requests[m.binding("a").Status.Tenant] > 0 || requests[m.tenantOf("a")] != 100 {
		t.Errorf("the store has %v", requests)
	}
}

func TestTheNextHolderOfDefaultMeetsNoOldKeys(t *testing.T) {
	for name, option := range map[string]option{"memory only": func(*model) {}, "disks": withDisks, "external": external} {
		t.Run(name, func(t *testing.T) {
			m := newModel(t, option)
			m.create("first", "default", 100)
			m.settle()
			m.write("first", 50)
			m.remove("first")
			m.create("next", "default", 100)
			m.wait(1, time.Minute)
			expect(t, "next", m.condition("next", v1alpha1.ConditionReady), "True/Granted")
			expect(t, "inherited bytes", m.reads("next"), 0)
			expect(t, "it has the bare tenant", m.tenantOf("next") == "default", name == "memory only")
		})
	}
}

func TestAnUnfinishedWriteHoldsUpNoBindingThatIsAppliedAgain(t *testing.T) {
	for _, domain := range []string{"chat", "default"} {
		m := newModel(t)
		m.create("a", domain, 100)
		m.settle()
		m.write("a", 50)
		m.master.stuck = true
		m.remove("a")
		m.settle()
		m.create("a", domain, 100)
		m.settle()
		expect(t, domain, m.condition("a", v1alpha1.ConditionReady), "True/Granted")
	}
}

func TestAFlushLeavesBehindWhatItCannotRemove(t *testing.T) {
	for why, option := range map[string]option{"disk tier": withDisks, "external": external, "up to 20 minutes": func(m *model) { m.master.stuck = true }} {
		t.Run(why, func(t *testing.T) {
			m := bound(t, option)
			m.write("a", 50)
			m.write("b", 60)
			m.askForFlush("a", "")
			m.wait(4, 11*time.Second)
			expect(t, "emptied", m.binding("a").Status.Flush.Emptied, true)
			expectText(t, m.binding("a").Status.Flush.Message, why)
			expect(t, "bytes", []int64{m.reads("a"), m.reads("b")}, []int64{0, 60})
			expect(t, "quota", m.requests()[m.tenantOf("a")], 100)
			expect(t, "releases", len(m.record().Releases), 1)
		})
	}
}

func TestAFlushKeepsTheTenantOfRunningPodsWhereItCan(t *testing.T) {
	m := bound(t)
	m.users[m.binding("a").UID] = []v1alpha1.Reference{{Name: "engine"}}
	tenant := m.tenantOf("a")
	for _, stuck := range []bool{true, false} {
		m.write("a", 50)
		m.master.stuck = stuck
		m.askForFlush("a", "")
		m.wait(4, 11*time.Second)
		expect(t, "emptied", m.binding("a").Status.Flush.Emptied, !stuck)
		expect(t, "tenant", m.tenantOf("a"), tenant)
	}
}

func TestAFormerSharerCostsTheCacheOnlyIfItCanReachTheStore(t *testing.T) {
	m := bound(t)
	m.shareWith("a", "dev", "test")
	m.write("a", 50)
	known := m.tenantOf("a")
	m.shareWith("a", "test")
	expect(t, "bytes while the policy keeps it out", m.reads("a"), 50)
	expect(t, "former", m.binding("a").Status.FormerlySharedWith, []string{"dev"})

	m.shareWith("b", "dev")
	expect(t, "the tenant that it knows", m.master.tenants[known] == nil, true)
	status := m.binding("a").Status
	expect(t, "sharers and former ones", [][]string{status.SharedWith, status.FormerlySharedWith}, [][]string{{"test"}, nil})
	expect(t, "quota", m.requests()[m.tenantOf("a")], 100)

	known, m.backend.Managed().NetworkPolicy = m.tenantOf("a"), v1alpha1.NetworkPolicyAdminOnly
	m.shareWith("a")
	expect(t, "the tenant where anyone reaches the store", m.master.tenants[known] == nil, true)
}

func TestOneKeySpacePassesToAnotherOnlyOnceItIsEmpty(t *testing.T) {
	for name, test := range map[string]struct {
		option option
		want   string
	}{
		"memory only": {func(*model) {}, "True/Exclusive"}, "no route": {withoutRemoveAll, "False/KeysRemain"},
		"disks": {withDisks, "False/KeysRemain"}, "external": {external, "False/KeysRemain"},
	} {
		t.Run(name, func(t *testing.T) {
			m := newModel(t, withoutLedger, test.option)
			m.create("first", "a", 100)
			m.wait(2, time.Minute)
			m.poll()
			m.write("first", 50)
			m.remove("first")
			m.create("next", "b", 100)
			for range 3 {
				_, _ = m.run()
			}
			expect(t, "on a poll from before the write", m.condition("next", v1alpha1.ConditionDomainExclusive), "False/KeysRemain")
			m.wait(2, time.Minute)
			expect(t, "later", m.condition("next", v1alpha1.ConditionDomainExclusive), test.want)
			clear(m.master.tenants)
			clear(m.master.disk)
			m.wait(1, time.Minute)
			expect(t, "once emptied", m.condition("next", v1alpha1.ConditionDomainExclusive), "True/Exclusive")
		})
	}
}

func TestOneKeySpaceOnAUsedDiskGoesToNobody(t *testing.T) {
	m := newModel(t, withoutLedger, withDisks)
	m.master.disk["default"] = written{bytes: 50}
	m.create("first", "a", 100)
	m.wait(3, time.Minute)
	expect(t, "first", m.condition("first", v1alpha1.ConditionDomainExclusive), "False/KeysRemain")
}

func TestAPressedNeighbourPushesNoDomainPastAnEarlyWatermark(t *testing.T) {
	m := newModel(t, func(m *model) {
		m.backend.Spec.QuotaPolicy, m.master.capacity, m.master.evictsEarly = "", 1000<<20, true
	})
	m.create("quiet", "quiet", 1000<<20)
	m.create("busy", "busy", 1000<<20)
	m.wait(1, time.Minute)
	m.write("quiet", 200<<20)
	m.write("busy", 450<<20)
	m.poll()
	m.snapshot.Pressed = map[string]bool{m.tenantOf("busy"): true}
	_, _ = m.run()
	if quiet, busy := m.quotas()["quiet"], m.quotas()["busy"]; quiet*9/10 < 200<<20 || busy < 750<<20 || quiet+busy > 1000<<20 {
		t.Errorf("the grants are %dMi and %dMi", quiet>>20, busy>>20)
	}
}

func TestASoleDomainMeetsTheStoresWatermarkBeforeItsGrant(t *testing.T) {
	m := newModel(t, func(m *model) { m.backend.Spec.QuotaPolicy, m.master.capacity = "", 1000<<20 })
	m.create("first", "first", 1000<<20)
	m.wait(1, time.Minute)
	expect(t, "alone", m.quotas()["first"], 1000<<20)
	m.create("second", "second", 1000<<20)
	m.wait(1, time.Minute)
	if first, second := m.quotas()["first"], m.quotas()["second"]; second == 0 || first+second > 900<<20 {
		t.Errorf("beside another, the grants are %dMi and %dMi", first>>20, second>>20)
	}
}
