package ledger

import (
	"flag"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"
	"pgregory.net/rapid"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// TestMain fixes the seed. -rapid.seed and -rapid.checks still override it.
func TestMain(m *testing.M) {
	for name, value := range map[string]string{"rapid.seed": "20240611", "rapid.checks": "100", "rapid.steps": "80", "rapid.nofailfile": "true"} {
		if err := flag.Set(name, value); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

const foreignDomain, foreignQuota = "theirs", 777

func TestTheLedgerConvergesAndNeverPurgesALiveTenant(t *testing.T) {
	for name, options := range map[string][]option{
		"memory only":        nil,
		"without remove_all": {withoutRemoveAll},
		"disk tier":          {withDisks},
		"external":           {external},
	} {
		t.Run(name, rapid.MakeCheck(func(t *rapid.T) {
			s := &scenario{model: newModel(t, options...), policies: []map[string]int64{nil}}
			s.addForeignTenant()
			t.Repeat(map[string]func(*rapid.T){
				"": s.checkSafety, "create": s.createOne, "edit": s.editOne, "delete": s.deleteOne, "write": s.writeOne, "use": s.toggleUser,
				"pass": s.cleanPass, "pass again": s.cleanPass, "failing pass": s.failingPass, "disturb": s.disturb,
				"mishap": s.mishap,
			})
			for len(s.backup) > 0 {
				s.bringBack(0)
			}
			for range 4 {
				s.master.down, s.master.stuck, s.now = false, false, s.now.Add(DefaultUnexplainedFor)
				s.settle()
				s.checkSafety(t)
			}
			s.checkConverged(t)
		}))
	}
}

// scenario draws what users, the store and the network do to a model.
type scenario struct {
	*model
	// policies has every version of the ConfigMap. A new leader may start from any.
	policies []map[string]int64
}

func (s *scenario) addForeignTenant() {
	if s.backend.Managed() == nil {
		s.master.tenants[foreignDomain] = &tenant{requested: foreignQuota, written: written{bytes: 1}}
	}
}

func (s *scenario) withOne(t *rapid.T, act func(*v1alpha1.KVCachePoolBinding)) {
	if len(s.bindings) > 0 {
		act(s.bindings[rapid.IntRange(0, len(s.bindings)-1).Draw(t, "binding")])
	}
}

func (s *scenario) createOne(t *rapid.T) {
	name := "b" + s.nextVersion()
	s.create(name, rapid.SampledFrom([]string{"a", "b", "c", foreignDomain}).Draw(t, "domain"), rapid.Int64Range(2, 9).Draw(t, "ceiling"))
	s.binding(name).Spec.Domain.BlockSize = rapid.SampledFrom([]int32{16, 64}).Draw(t, "blockSize")
}

func (s *scenario) editOne(t *rapid.T) {
	s.withOne(t, func(b *v1alpha1.KVCachePoolBinding) { s.setCeiling(b.Name, rapid.Int64Range(2, 9).Draw(t, "ceiling")) })
}

func (s *scenario) deleteOne(t *rapid.T) {
	s.withOne(t, func(b *v1alpha1.KVCachePoolBinding) { s.remove(b.Name) })
}

func (s *scenario) writeOne(*rapid.T) {
	for _, b := range s.bindings {
		if meta.IsStatusConditionTrue(b.Status.Conditions, v1alpha1.ConditionReady) && !deleting(b) {
			s.write(b.Name, 1)
		}
	}
}

// toggleUser starts no Pod on a deleted Binding, which admission refuses.
func (s *scenario) toggleUser(t *rapid.T) {
	s.withOne(t, func(b *v1alpha1.KVCachePoolBinding) {
		if len(s.users[b.UID]) > 0 || deleting(b) {
			delete(s.users, b.UID)
		} else {
			s.users[b.UID] = []v1alpha1.Reference{{Kind: "Pod", Name: "engine"}}
		}
	})
}

func (s *scenario) cleanPass(t *rapid.T) {
	if rapid.IntRange(0, 3).Draw(t, "poll first") < 3 {
		s.poll()
	}
	_, _ = s.run()
	s.policies = append(s.policies, s.policy)
}

func (s *scenario) failingPass(t *rapid.T) {
	ops := rapid.SampledFrom([]string{opFinalizer, opPolicy, opRecord, opSave, opLeader, opPool, opBinding, opConfirm, opList, opPut, opDelete, opPurge})
	s.faults = rapid.MapOfN(ops, rapid.SampledFrom([]fault{lostRequest, lostAnswer}), 1, 6).Draw(t, "faults")
	s.cleanPass(t)
	s.faults = nil
}

func (s *scenario) disturb(t *rapid.T) {
	switch rapid.SampledFrom([]string{"failover", "hand-over", "outage", "operator restart", "hand edit", "stuck write", "time"}).Draw(t, "what") {
	case "failover":
		s.failover(rapid.SampledFrom(s.policies).Draw(t, "policy"))
		s.addForeignTenant()
	case "hand-over":
		if s.backend.Managed() != nil {
			s.handOver(rapid.SampledFrom(s.policies).Draw(t, "policy"))
		}
	case "outage":
		s.master.down = !s.master.down
	case "operator restart":
		s.pacing, s.snapshot = &pacing{}, nil
	case "hand edit":
		name := rapid.SampledFrom([]string{"a", "stray"}).Draw(t, "tenant")
		if existing := s.master.tenants[name]; existing != nil {
			existing.requested = 100
		} else if s.backend.Managed() != nil {
			s.master.tenants[name] = &tenant{requested: 100}
		}
	case "stuck write":
		s.master.stuck = !s.master.stuck
	default:
		s.now = s.now.Add(time.Duration(rapid.IntRange(1, 90).Draw(t, "seconds")) * time.Second)
	}
}

func (s *scenario) mishap(t *rapid.T) {
	switch rapid.SampledFrom([]string{"forced deletion", "restore", "return", "return", "a long time"}).Draw(t, "what") {
	case "forced deletion":
		s.withOne(t, func(b *v1alpha1.KVCachePoolBinding) { s.removeByForce(b.Name) })
	case "restore":
		s.restore()
	case "return":
		if len(s.backup) > 0 {
			s.bringBack(rapid.IntRange(0, len(s.backup)-1).Draw(t, "binding"))
		}
	default:
		s.now = s.now.Add(DefaultUnexplainedFor)
	}
}

// checkSafety holds after every step. The model's Purge checks the rest.
func (s *scenario) checkSafety(t *rapid.T) {
	if s.backend.Managed() == nil {
		if theirs := s.master.tenants[foreignDomain]; theirs == nil || theirs.requested != foreignQuota || theirs.bytes != 1 {
			t.Fatalf("another's tenant became %+v", theirs)
		}
	}
	for name := range s.master.disk {
		if s.policy[name] == 0 && s.wasInPolicy(name) {
			t.Fatalf("%q has keys on disk but has left the policy, so members would exit", name)
		}
	}
	mayInherit := s.backend.Managed() == nil || s.backend.HasDiskTier() || s.master.lacksRemoveAll
	for _, b := range s.bindings {
		keys := s.keys(b.Spec.Domain.Name)
		if !meta.IsStatusConditionTrue(b.Status.Conditions, v1alpha1.ConditionReady) || keys.bytes == 0 || keys.author == b.UID {
			continue
		}
		if !mayInherit || keys.shape != b.Spec.Domain {
			t.Fatalf("%s is Ready on keys that are not its own: %+v", b.Name, keys)
		}
	}
}

func (s *scenario) wasInPolicy(name string) bool {
	return slices.ContainsFunc(s.policies, func(policy map[string]int64) bool { return policy[name] > 0 })
}

func (s *scenario) checkConverged(t *rapid.T) {
	want, retired, kept := map[string]int64{}, byName(s.record().Retired), s.record().Kept
	for _, b := range s.bindings {
		if deleting(b) && len(s.users[b.UID]) == 0 {
			t.Fatalf("%s was never released: %s", b.Name, b.Status.PhaseMessage)
		}
		if s.condition(b.Name, v1alpha1.ConditionQuotaGranted) == "True/Granted" {
			if want[b.Spec.Domain.Name] != 0 {
				t.Fatalf("two Bindings hold %q", b.Spec.Domain.Name)
			}
			want[b.Spec.Domain.Name] = b.Spec.Quota.Ceiling.Value()
		}
	}
	for _, b := range s.bindings {
		domain := b.Spec.Domain
		shape, isRetired := retired[domain.Name]
		barred := isRetired && shape != domain || s.backend.Managed() == nil && domain.Name == foreignDomain || slices.Contains(kept, domain.Name)
		if want[domain.Name] == 0 && !barred {
			t.Fatalf("nobody holds %q, which %s wants: %s", domain.Name, b.Name, b.Status.PhaseMessage)
		}
	}
	for name := range retired {
		want[name] += retiredQuota
	}
	got, policy := s.quotas(), maps.Clone(s.policy)
	// A kept tenant has whatever quota it was found with.
	for _, name := range kept {
		delete(got, name)
		delete(policy, name)
	}
	if s.backend.Managed() == nil {
		want[foreignDomain] = foreignQuota
	} else if !maps.Equal(want, policy) {
		t.Fatalf("the policy is %v, want %v", s.policy, want)
	}
	if diff := cmp.Diff(want, got); diff != "" || len(s.record().PendingRemovals) > 0 {
		t.Fatalf("pending %v; the leader's ledger (-want +got):\n%s", s.record().PendingRemovals, diff)
	}
}
