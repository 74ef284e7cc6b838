package ledger

import (
	"encoding/json"
	"fmt"
	"math"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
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
			expect(t, "bytes and quota", []int64{m.keys("a").bytes, m.quotas()["a"]}, []int64{50, 100})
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
	m.removeByForce("a")
	m.create("heir", "a", 70)
	m.settle()
	expect(t, "heir", m.condition("heir", v1alpha1.ConditionDomainExclusive), "False/DomainReleasing")
	expect(t, "bytes while the owner may return", m.keys("a").bytes, 50)

	m.now = m.now.Add(DefaultUnexplainedFor)
	m.settle()
	expect(t, "heir later", m.condition("heir", v1alpha1.ConditionQuotaGranted), "True/Granted")
	expect(t, "inherited bytes", m.keys("a").bytes, 0)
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

func TestTheRecordOfTheMostBindingsFitsAConfigMap(t *testing.T) {
	record := savedRecord{Owners: map[string]owner{}}
	for i := range v1alpha1.MaxBindingsPerBackend {
		binding := &v1alpha1.KVCachePoolBinding{}
		binding.Spec.Domain = v1alpha1.Domain{Name: fmt.Sprintf("%063d", i), BlockSize: math.MaxInt32, DType: strings.Repeat("x", 32)}
		domain := binding.Spec.Domain
		record.Owners[domain.Name] = ownerOf(binding)
		record.Ledger.Tenants, record.Ledger.Kept = append(record.Ledger.Tenants, domain.Name), append(record.Ledger.Kept, domain.Name)
		record.Ledger.Retired = append(record.Ledger.Retired, domain)
	}
	if text, _ := json.Marshal(record); len(text) > corev1.MaxSecretSize {
		t.Errorf("it takes %d bytes", len(text))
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

	t.Log("a record that is lost is made again from the statuses")
	m.saved = nil
	m.settle()
	expect(t, "owner", m.saved.Owners["a"], ownerOf(m.binding("a")))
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
	expect(t, "retired after an edit", m.saved.Ledger.Retired, nil)
}
