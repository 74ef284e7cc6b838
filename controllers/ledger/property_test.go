package ledger

import (
	"encoding/json"
	"flag"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"pgregory.net/rapid"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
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
				"mishap": s.mishap, "flush": s.flushOne,
			})
			for len(s.backup) > 0 {
				s.bringBack(0)
			}
			for range 6 {
				// Eviction is all that empties a tenant there.
				for name, tenant := range s.master.tenants {
					switch {
					case !s.master.lacksRemoveAll:
					case tenant.requested == 0: // The master lists a tenant without a quota only for its keys.
						delete(s.master.tenants, name)
					case tenant.requested <= leastQuota:
						tenant.written = written{}
					}
				}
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
	s.create(name, rapid.SampledFrom([]string{"a", "b", v1alpha1.DefaultDomainName, foreignDomain}).Draw(t, "domain"), rapid.Int64Range(2, 9).Draw(t, "ceiling"))
	s.binding(name).Spec.Domain.BlockSize = rapid.SampledFrom([]int32{16, 64}).Draw(t, "blockSize")
}

func (s *scenario) editOne(t *rapid.T) {
	s.withOne(t, func(b *v1alpha1.KVCachePoolBinding) { s.setCeiling(b.Name, rapid.Int64Range(2, 9).Draw(t, "ceiling")) })
}

func (s *scenario) deleteOne(t *rapid.T) {
	s.withOne(t, func(b *v1alpha1.KVCachePoolBinding) { s.remove(b.Name) })
}

func (s *scenario) flushOne(t *rapid.T) {
	s.withOne(t, func(b *v1alpha1.KVCachePoolBinding) {
		s.askForFlush(b.Name, rapid.SampledFrom([]string{"", v1alpha1.FlushNewTenant}).Draw(t, "how"))
	})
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
	ops := rapid.SampledFrom([]string{opFinalizer, opPolicy, opRecord, opSave, opLeader, opBackend, opPool, opBinding, opConfirm, opList, opPut, opDelete, opPurge})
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
		name := rapid.SampledFrom(append(slices.Sorted(maps.Keys(s.master.tenants)), "a", "stray")).Draw(t, "tenant")
		if existing := s.master.tenants[name]; existing != nil && name != foreignDomain {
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
	for _, b := range s.bindings {
		if keys := s.keys(s.tenantOf(b.Name)); b.Status.Claim == v1alpha1.ClaimHeld && keys.bytes > 0 && keys.author != b.UID {
			t.Fatalf("%s holds keys that are not its own: %+v", b.Name, keys)
		}
	}
	if shown, _ := json.Marshal([]any{s.backend, s.pool, s.bindings}); tenants.Public(string(shown)) != string(shown) {
		t.Fatalf("a secret shows in %s", shown)
	}
}

func (s *scenario) wasInPolicy(name string) bool {
	return slices.ContainsFunc(s.policies, func(policy map[string]int64) bool { return policy[name] > 0 })
}

func (s *scenario) checkConverged(t *rapid.T) {
	want, holders := map[string]int64{}, sets.New[string]()
	for _, b := range s.bindings {
		if deleting(b) && len(s.users[b.UID]) == 0 {
			t.Fatalf("%s was never released: %s", b.Name, b.Status.PhaseMessage)
		}
		if s.condition(b.Name, v1alpha1.ConditionQuotaGranted) == "True/Granted" {
			if holders.Has(b.Spec.Domain.Name) {
				t.Fatalf("two Bindings hold %q", b.Spec.Domain.Name)
			}
			holders.Insert(b.Spec.Domain.Name)
			want[s.tenantOf(b.Name)] = b.Spec.Quota.Ceiling.Value()
		}
	}
	for _, b := range s.bindings {
		if name := b.Spec.Domain.Name; !holders.Has(name) && !slices.Contains(s.record().Kept, name) {
			t.Fatalf("nobody holds %q, which %s wants: %s", name, b.Name, b.Status.PhaseMessage)
		}
	}
	got, policy := s.requests(), maps.Clone(s.policy)
	for name, e := range ptr.Deref(s.saved, savedRecord{}).Tenants {
		switch e.State {
		case retired:
			want[name] += leastQuota
		case kept:
			// It has whatever quota it was found with.
			delete(got, name)
			delete(policy, name)
		}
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
