package integration

import (
	"fmt"
	"maps"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/stubstore"
)

// loseObjects leaves the store running without its backend, pool and Bindings, as a lost etcd would, and
// returns the functions that bring them back from a backup: b, p and k.
func (r *ledgerRig) loseObjects(bindings ...string) map[rune]func() {
	r.t.Helper()
	spec := env.Backends(r.t).Get(r.name).Spec
	harness.Must(r.t, env.KV.KVCacheV1alpha1().KVCacheBackends().Delete(r.t.Context(), r.name,
		metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}))
	env.Backends(r.t).AwaitGone(r.name)
	for _, name := range bindings {
		r.bindings.Delete(name)
		r.bindings.AwaitGone(name)
	}
	env.Pools(r.t).Delete(r.name)
	env.Pools(r.t).AwaitGone(r.name)
	return map[rune]func(){
		'b': func() { r.createBackend(func(b *v1alpha1.KVCacheBackend) { b.Spec = spec }) },
		'p': r.createPool,
		'k': func() {
			for _, name := range bindings {
				r.bind(name, "1Gi")
			}
		},
	}
}

func storePods(t *testing.T, backend string) map[types.UID]bool {
	pods := map[types.UID]bool{}
	for _, pod := range append(env.Pods(t, backend, "leader"), env.Pods(t, backend, "member")...) {
		pods[pod.UID] = pod.DeletionTimestamp == nil
	}
	return pods
}

func TestARestoreInAnyOrderAdoptsTheRunningStoreWithItsKeys(t *testing.T) {
	t.Parallel()
	for _, order := range []string{"bpk", "bkp", "pbk", "pkb", "kbp", "kpb"} {
		t.Run(order, func(t *testing.T) {
			t.Parallel()
			r := newLedgerRig(t)
			master := r.start("chat")
			env.Backends(t).AwaitReady(r.name)
			harness.Must(t, master.Write("chat", 100))
			pods := storePods(t, r.name)

			restore := r.loseObjects("chat")
			for _, kind := range order {
				restore[kind]()
				env.AwaitQuiet(t, r.name, time.Second)
			}
			r.bindings.AwaitReady("chat")
			backend := env.Backends(t).AwaitReady(r.name)
			r.awaitRecord("<nil>")
			if now := storePods(t, r.name); !maps.Equal(now, pods) || master.Used("chat") != 100 {
				t.Errorf("the Pods went from %v to %v, and %v were purged", pods, now, master.Purged())
			}
			for _, resource := range harness.ChildResources {
				for _, child := range childrenOf(t, r.name, resource) {
					if !metav1.IsControlledBy(&child, backend) && child.GetName() != base.LedgerName(r.name) {
						t.Errorf("%s %s was not adopted", child.GetKind(), child.GetName())
					}
				}
			}
		})
	}
}

func TestARestoreKnowsItsTenantsOnAnExternalStore(t *testing.T) {
	t.Parallel()
	r := newLedgerRig(t)
	master := r.createExternal(stubstore.Options{MultiTenancy: true})
	r.createPool()
	r.bind("chat", "1Gi")
	r.bindings.AwaitReady("chat")
	harness.Must(t, master.Write("chat", 100))

	restore := r.loseObjects("chat")
	restore['b']()
	r.awaitRecord("&{Tenants:[chat] PendingRemovals:[] Retired:[] Kept:[chat]}")
	restore['p']()
	restore['k']()
	r.bindings.AwaitReady("chat")
	r.awaitQuotas(master, map[string]int64{"chat": 1 << 30})
}

// The operator restarts with a short timeout, so these run alone.
func TestTenantsWithoutABinding(t *testing.T) {
	env.Operator.Restart(t, "--unexplained-tenant-timeout=4s")
	t.Run("a forced deletion passes no keys to the next holder", func(t *testing.T) {
		t.Parallel()
		r := newLedgerRig(t)
		master := r.start("chat")
		harness.Must(t, master.Write("chat", 100))
		harness.Eventually(t, "a deletion that the operator does not see coming", func() error {
			stripped := r.bindings.Update("chat", func(b *v1alpha1.KVCachePoolBinding) { b.Finalizers = nil })
			return env.KV.KVCacheV1alpha1().KVCachePoolBindings(r.namespace).Delete(t.Context(), "chat", *metav1.NewRVDeletionPrecondition(stripped.ResourceVersion))
		})
		other := env.CreateNamespace(t)
		heir := harness.NewBinding(other, "chat", r.name, "1Gi")
		heir.Spec.Domain.BlockSize = 16
		harness.Eventually(t, "the heir's admission", func() error {
			_, err := env.KV.KVCacheV1alpha1().KVCachePoolBindings(other).Create(t.Context(), heir, admissionDryRun)
			return err
		})
		env.Bindings(t, other).Create(heir)
		if used := env.Bindings(t, other).AwaitReady("chat").Status.Usage; !used.IsZero() {
			t.Errorf("the heir has %s of the old keys", used)
		}
		r.awaitQuotas(master, map[string]int64{"chat": 1 << 30})
	})
	t.Run("one found at an adoption is kept until it is let go", func(t *testing.T) {
		t.Parallel()
		r := newLedgerRig(t)
		master := r.start("chat")
		harness.Must(t, master.Write("chat", 100))
		r.loseObjects("chat")['b']()
		r.awaitRecord("&{Tenants:[] PendingRemovals:[] Retired:[] Kept:[chat]}")
		membersAwaitEvent(t, r.name, "DomainsKept", "status.ledger.kept")
		harness.Consistently(t, 6*time.Second, "the keys to stay", func() error {
			if master.Used("chat") != 100 {
				return fmt.Errorf("%v were purged", master.Purged())
			}
			return nil
		})
		_, err := env.KV.KVCacheV1alpha1().KVCacheBackends().Patch(t.Context(), r.name, types.MergePatchType,
			[]byte(`{"status":{"ledger":{"kept":[]}}}`), metav1.PatchOptions{}, "status")
		harness.Must(t, err)
		r.awaitQuotas(master, map[string]int64{})
	})
}

func TestAStoreThatIsAnothersGetsNoRequest(t *testing.T) {
	t.Parallel()
	r := newLedgerRig(t)
	master := r.start("chat")
	harness.Must(t, master.Write("chat", 100))
	restore := r.loseObjects("chat")
	teardownDeployments(t).Update(base.LeaderName(r.name), func(d *appsv1.Deployment) { d.Labels, d.Annotations = nil, nil })
	t.Cleanup(func() { teardownDeployments(t).Delete(base.LeaderName(r.name)) })
	before := master.Requests(stubstore.AnyRoute)

	restore['b']()
	restore['p']()
	r.bind("other", "1Gi")
	awaitForeignReport(t, r.name, "Deployment", base.LeaderName(r.name))
	env.AwaitQuiet(t, r.name, 2*time.Second)
	if sent := master.Requests(stubstore.AnyRoute) - before; sent > 0 {
		t.Errorf("it got %d", sent)
	}
}
