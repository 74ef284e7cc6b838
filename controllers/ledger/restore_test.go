package ledger

import (
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
)

func TestARestoreKeepsEveryKeyHoweverLateItsBindingReturns(t *testing.T) {
	for name, options := range map[string][]option{"memory only": nil, "disks": {withDisks}, "external": {external}} {
		t.Run(name, func(t *testing.T) {
			m := bound(t, options...)
			m.write("a", 50)
			m.restore()
			m.settle()
			m.now = m.now.Add(100 * time.Hour)
			m.create("squatter", "a", 70)
			m.settle()
			expect(t, "kept", m.record().Kept, []string{"a", "b"})
			expect(t, "squatter", m.condition("squatter", v1alpha1.ConditionDomainExclusive), "False/DomainReleasing")

			m.bringBack(1)
			m.bringBack(0)
			m.settle()
			expect(t, "owner", m.condition("a", v1alpha1.ConditionQuotaGranted), "True/Granted")
			expect(t, "bytes and quota", []int64{m.reads("a"), m.quotas()["a"]}, []int64{50, 100})
			expect(t, "kept afterwards", m.record().Kept, nil)
		})
	}
}

func TestARestoreRemembersRetiredShapes(t *testing.T) {
	m := bound(t, withDisks)
	m.remove("a")
	m.settle()
	m.restore()
	m.settle()
	expect(t, "retired", m.record().Retired, domainA)
}

func TestABindingRemovedByForcePassesNoKeysOn(t *testing.T) {
	m := bound(t)
	m.write("a", 50)
	old := m.tenantOf("a")
	m.removeByForce("a")
	m.create("heir", "a", 70)
	m.settle()
	expect(t, "heir", m.condition("heir", v1alpha1.ConditionQuotaGranted), "True/Granted")
	expect(t, "bytes inherited, and left while the owner may return", []int64{m.reads("heir"), m.keys(old).bytes}, []int64{0, 50})
	m.wait(1, DefaultUnexplainedFor)
	expect(t, "bytes later", m.keys(old).bytes, 0)
	expect(t, "cause", m.record().Releases[0].Cause, v1alpha1.ReleaseVanished)
}

func TestRunningPodsKeepTheirTenantWhenEveryRecordIsLost(t *testing.T) {
	m := bound(t)
	tenant := m.tenantOf("a")
	m.users[m.binding("a").UID], m.users[m.binding("b").UID] = []v1alpha1.Reference{{Name: "engine"}}, []v1alpha1.Reference{{Name: "liar"}}
	m.told = []string{"b", tenant}
	m.restore()
	m.saved, m.policy = nil, nil
	m.failover(nil)
	m.bringBack(0)
	m.bringBack(0)
	m.settle()
	expect(t, "tenant", m.tenantOf("a"), tenant)
	expect(t, "a bare name on a Pod is believed", tenants.Guessable(m.tenantOf("b")), false)
}

func TestTheRecordOfFormatVersion2OpensWhole(t *testing.T) {
	for name, restored := range map[string]bool{"upgraded": false, "restored": true} {
		t.Run(name, func(t *testing.T) {
			m := newModel(t, withDisks)
			m.create("a", "a", 100)
			lists := &v1alpha1.LedgerStatus{Kept: []string{"late"}, Retired: []v1alpha1.Domain{{Name: "old", BlockSize: 64}}}
			m.saved = &savedRecord{formerRecord: formerRecord{lists, map[string]owner{"a": ownerOf(m.binding("a")), "late": "0/16/fp8"}}}
			if !restored {
				m.backend.Status.Ledger, m.backend.Status.LedgerSaved = lists, true
			}
			m.policy = map[string]int64{"a": 100, "late": 7, "old": 1}
			m.failover(m.policy)
			m.create("heir", "old", 9)
			m.wait(3, time.Hour)
			expect(t, "tenant", m.tenantOf("a"), "a")
			expect(t, "lists", []any{m.record().Kept, m.record().Retired}, []any{lists.Kept, lists.Retired})
			expect(t, "quotas", m.requests(), map[string]int64{"a": 100, "late": 7, "old": 1, m.tenantOf("heir"): 9})
			expectText(t, meta.FindStatusCondition(m.binding("a").Status.Conditions, v1alpha1.ConditionSafeSettings).Message, "bare name", "--new-tenant")
		})
	}
}

func TestAnAdministratorCanKeepABareTenantThatOnlyADiskKnows(t *testing.T) {
	m := bound(t, withDisks)
	m.backend = m.backend.DeepCopy()
	m.backend.Status.Ledger = &v1alpha1.LedgerStatus{Kept: []string{"old"}}
	m.settle()
	expect(t, "quota", m.policy["old"], leastQuota)
	m.create("old", "old", 9)
	m.settle()
	expect(t, "tenant", m.tenantOf("old"), "old")
}

func TestNothingIsSentToALeaderThatIsNotConfirmed(t *testing.T) {
	m := bound(t)
	m.write("a", 50)
	m.remove("a")
	m.setCeiling("b", 5)
	m.faults = map[string]fault{opLeader: lostRequest}
	if _, err := m.run(); err == nil {
		t.Error("the pass succeeded")
	}
	expect(t, "puts, purges and deletions", m.counts[opPut]+m.counts[opPurge]+m.counts[opDelete], 0)
}

func TestNoTenantIsReleasedForABackendThatIsNotConfirmed(t *testing.T) {
	for name, options := range map[string][]option{"memory only": nil, "disks": {withDisks}, "external": {external}} {
		t.Run(name, func(t *testing.T) {
			m := bound(t, options...)
			m.write("a", 50)
			tenant := m.tenantOf("a")
			m.remove("a")
			m.faults = map[string]fault{opBackend: lostRequest}
			if _, err := m.run(); err == nil {
				t.Error("the pass succeeded")
			}
			expect(t, "state", m.saved.Tenants[tenant].State, held)
			expect(t, "bytes and quota", []int64{m.keys(tenant).bytes, m.requests()[tenant]}, []int64{50, 100})
			expect(t, "the Binding waits", m.binding("a") != nil, true)
		})
	}
}

func TestTheRecordAndNoStatusSaysWhoHoldsADomain(t *testing.T) {
	m := bound(t)
	m.create("pretender", "a", 70)
	m.edit("pretender", func(b *v1alpha1.KVCachePoolBinding) {
		b.Status, b.CreationTimestamp = m.binding("a").Status, metav1.NewTime(m.now.Add(-time.Hour))
	})
	m.edit("a", func(b *v1alpha1.KVCachePoolBinding) { b.Status = v1alpha1.BindingStatus{} })
	m.settle()
	expect(t, "claims", []v1alpha1.Claim{m.binding("a").Status.Claim, m.binding("pretender").Status.Claim}, []v1alpha1.Claim{v1alpha1.ClaimHeld, v1alpha1.ClaimRefused})

	t.Log("a record that is lost is made again from the statuses and the policy")
	tenant := m.tenantOf("a")
	m.saved, m.pacing = nil, &pacing{}
	m.settle()
	expect(t, "owner", m.saved.Tenants[tenant].Owner, ownerOf(m.binding("a")))
}

func TestOnlyAnEditOfAnUpToDateStatusWithdrawsADomain(t *testing.T) {
	m := bound(t, withDisks)
	stale := m.backend
	m.remove("a")
	m.settle()
	m.backend = stale
	m.settle()
	expect(t, "retired after a stale status", m.record().Retired, domainA)

	m.backend = m.backend.DeepCopy()
	m.backend.Status.Ledger = nil
	m.settle()
	expect(t, "retired after an edit", m.saved.shown().Retired, nil)
}
