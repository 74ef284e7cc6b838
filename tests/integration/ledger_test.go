package integration

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness/kubelet"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/stubstore"
)

// ledgerRig is a backend and a pool of one name, and a namespace for their Bindings.
type ledgerRig struct {
	t               *testing.T
	name, namespace string
	bindings        harness.Objects[*v1alpha1.KVCachePoolBinding]
}

func newLedgerRig(t *testing.T) *ledgerRig {
	namespace := env.CreateNamespace(t)
	return &ledgerRig{t: t, name: harness.Name("ledger"), namespace: namespace, bindings: env.Bindings(t, namespace)}
}

func (r *ledgerRig) createBackend(edits ...func(*v1alpha1.KVCacheBackend)) {
	backend := harness.NewBackend(r.name)
	for _, edit := range edits {
		edit(backend)
	}
	env.Backends(r.t).Create(backend)
}

func (r *ledgerRig) createPool() { env.Pools(r.t).Create(harness.NewPool(r.name, r.name, "4Gi")) }

func (r *ledgerRig) bind(name, ceiling string) {
	r.bindings.Create(harness.NewBinding(r.namespace, name, r.name, ceiling))
}

// start makes the backend, the pool and Ready Bindings of 1Gi, and returns the serving master.
func (r *ledgerRig) start(names ...string) *stubstore.Store {
	r.createBackend()
	r.createPool()
	for _, name := range names {
		r.bind(name, "1Gi")
	}
	for _, name := range names {
		r.bindings.AwaitCondition(name, v1alpha1.ConditionQuotaGranted, metav1.ConditionTrue, "Granted")
	}
	_, master := env.AwaitMaster(r.t, r.name)
	return master
}

func (r *ledgerRig) awaitQuotas(master *stubstore.Store, want map[string]int64) {
	r.t.Helper()
	harness.Eventually(r.t, fmt.Sprint("the quotas ", want), func() error {
		if got := master.Quotas(); !maps.Equal(got, want) {
			return fmt.Errorf("they are %v", got)
		}
		return nil
	})
}

func (r *ledgerRig) awaitRecord(want string) {
	r.t.Helper()
	env.Backends(r.t).Await(r.name, "status.ledger "+want, func(b *v1alpha1.KVCacheBackend) error {
		if got := regexp.MustCompile(` Releases:\[.*\]`).ReplaceAllString(fmt.Sprintf("%+v", b.Status.Ledger), ""); got != want {
			return fmt.Errorf("it is %s", got)
		}
		return nil
	})
}

func ledgerSays(status v1alpha1.CommonStatus, phase v1alpha1.Phase, text string) error {
	if status.Phase != phase || !strings.Contains(status.PhaseMessage, text) {
		return fmt.Errorf("it is %s: %s", status.Phase, status.PhaseMessage)
	}
	return nil
}

func TestLedgerObjectsCanBeAppliedAndDeletedInAnyOrder(t *testing.T) {
	t.Parallel()
	for _, order := range []string{"bpk", "bkp", "pbk", "pkb", "kbp", "kpb"} {
		t.Run(order, func(t *testing.T) {
			t.Parallel()
			r := newLedgerRig(t)
			create := map[rune]func(){'b': func() { r.createBackend() }, 'p': r.createPool, 'k': func() { r.bind("chat", "1Gi") }}
			remove := map[rune]func(){
				'b': func() { env.Backends(t).Delete(r.name) }, 'p': func() { env.Pools(t).Delete(r.name) }, 'k': func() { r.bindings.Delete("chat") },
			}
			for _, kind := range order {
				create[kind]()
			}
			r.bindings.AwaitReady("chat")
			env.Pools(t).AwaitReady(r.name)
			for _, kind := range order {
				remove[kind]()
			}
			r.bindings.AwaitGone("chat")
			env.Pools(t).AwaitGone(r.name)
			env.Backends(t).AwaitGone(r.name)
		})
	}
}

func TestLedgerObjectsSayWhatTheyWaitFor(t *testing.T) {
	t.Parallel()
	r := newLedgerRig(t)
	r.bind("chat", "1Gi")
	r.bindings.AwaitCondition("chat", v1alpha1.ConditionReady, metav1.ConditionFalse, "PoolNotFound")
	r.createPool()
	r.bindings.AwaitCondition("chat", v1alpha1.ConditionReady, metav1.ConditionFalse, "BackendNotFound")
	env.Pools(t).AwaitCondition(r.name, v1alpha1.ConditionBackendResolved, metav1.ConditionFalse, "BackendNotFound")
	r.createBackend()
	r.bindings.AwaitReady("chat")

	pods := harness.Of(t, env.Kube.CoreV1().Pods(r.namespace))
	pods.Create(&corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Name: "engine", Labels: map[string]string{v1alpha1.LabelInject: "true"},
			Annotations: map[string]string{v1alpha1.AnnotationBinding: "chat", v1alpha1.AnnotationEngine: "Generic"},
		},
		Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "engine", Image: "localhost/engine"}}},
	})
	r.bindings.Await("chat", "its Pod in usedBy", func(b *v1alpha1.KVCachePoolBinding) error {
		if !slices.Equal(b.Status.UsedBy, []v1alpha1.Reference{{Kind: "Pod", Namespace: r.namespace, Name: "engine"}}) {
			return fmt.Errorf("it is used by %v", b.Status.UsedBy)
		}
		return nil
	})
	env.Backends(t).Delete(r.name)
	env.Pools(t).Delete(r.name)
	r.bindings.Delete("chat")
	r.bindings.Await("chat", "to name its Pod", func(b *v1alpha1.KVCachePoolBinding) error {
		return ledgerSays(b.Status.CommonStatus, v1alpha1.PhaseDeleting, "Pod "+r.namespace+"/engine")
	})
	env.Pools(t).Await(r.name, "to name its Binding", func(p *v1alpha1.KVCachePool) error {
		return ledgerSays(p.Status.CommonStatus, v1alpha1.PhaseDeleting, "Binding "+r.namespace+"/chat")
	})
	env.Backends(t).Await(r.name, "to name its pool", func(b *v1alpha1.KVCacheBackend) error {
		if !slices.Equal(b.Status.UsedBy, []v1alpha1.Reference{{Kind: v1alpha1.KindPool, Name: r.name}}) {
			return fmt.Errorf("it is used by %v", b.Status.UsedBy)
		}
		return ledgerSays(b.Status.CommonStatus, v1alpha1.PhaseDeleting, r.name)
	})
	_, master := env.AwaitMaster(t, r.name)
	r.awaitQuotas(master, map[string]int64{"chat": 1 << 30})

	harness.Eventually(t, "the Pod to finish", func() error {
		pod := pods.Get("engine")
		pod.Status.Phase = corev1.PodSucceeded
		_, err := env.Kube.CoreV1().Pods(r.namespace).UpdateStatus(t.Context(), pod, metav1.UpdateOptions{})
		return err
	})
	env.Backends(t).AwaitGone(r.name)
}

func TestLedgerReleasesABindingOnADeadStoreAndFinishesLater(t *testing.T) {
	t.Parallel()
	r := newLedgerRig(t)
	master := r.start("gone", "kept")
	harness.Must(t, master.Write("gone", 100))
	harness.Must(t, master.Write("kept", 100))

	master.Inject(stubstore.AnyRoute, stubstore.Fault{Status: 503})
	r.bindings.Delete("gone")
	r.bindings.AwaitGone("gone")
	r.awaitRecord("&{Tenants:[] PendingRemovals:[{Name:gone BlockSize:64 DType:bfloat16}] Retired:[] Kept:[]}")
	r.bind("gone", "512Mi")
	r.bindings.AwaitCondition("gone", v1alpha1.ConditionDomainExclusive, metav1.ConditionTrue, "")

	master.Heal()
	r.awaitQuotas(master, map[string]int64{"gone": 512 << 20, "kept": 1 << 30})
	r.awaitRecord("&{Tenants:[] PendingRemovals:[] Retired:[] Kept:[]}")
	if master.Used("gone") != 0 || master.Used("kept") != 100 || !slices.Equal(master.Purged(), []string{"gone"}) {
		t.Errorf("purged %v, leaving %d and %d bytes", master.Purged(), master.Used("gone"), master.Used("kept"))
	}
}

func TestLedgerLeavesKeysToEvictionWhereTheRouteToPurgeThemIsMissing(t *testing.T) {
	t.Parallel()
	r := newLedgerRig(t)
	env.Kubelet.Inject(t, r.name, kubelet.OnComponent(base.ComponentLeader, kubelet.Fault{Version: stubstore.V0312}))
	master := r.start("full", "empty")
	harness.Must(t, master.Write("full", 100))
	r.bindings.Delete("full")
	r.bindings.Delete("empty")
	r.awaitRecord("&{Tenants:[] PendingRemovals:[{Name:full BlockSize:64 DType:bfloat16}] Retired:[] Kept:[]}")
	r.awaitQuotas(master, map[string]int64{"full": 1})
}

func TestLedgerReportsAPolicyThatCannotBeWritten(t *testing.T) {
	t.Parallel()
	r := newLedgerRig(t)
	master := r.start("chat")
	env.Backends(t).Update(r.name, func(b *v1alpha1.KVCacheBackend) { b.Spec.QuotaPolicy = v1alpha1.QuotaProportional })
	master.Inject(stubstore.PutQuota, stubstore.ReadOnlyPolicy())
	r.bindings.Update("chat", func(b *v1alpha1.KVCachePoolBinding) { b.Spec.Quota.Ceiling = resource.MustParse("2G") })
	env.Pools(t).AwaitCondition(r.name, v1alpha1.ConditionQuotaPolicyWritable, metav1.ConditionFalse, "PolicyReadOnly")
	r.bindings.AwaitCondition("chat", v1alpha1.ConditionReady, metav1.ConditionFalse, "PolicyReadOnly")
	master.Heal()
	r.bindings.AwaitReady("chat")
	r.awaitQuotas(master, map[string]int64{"chat": 2e9})
}

func TestLedgerSparesTheKeysOfABindingWhosePoolWasRemovedByForce(t *testing.T) {
	t.Parallel()
	r := newLedgerRig(t)
	master := r.start("chat")
	harness.Must(t, master.Write("chat", 100))
	env.Pools(t).Delete(r.name)
	env.Pools(t).Update(r.name, func(p *v1alpha1.KVCachePool) { p.Finalizers = nil })
	r.bindings.AwaitCondition("chat", v1alpha1.ConditionReady, metav1.ConditionFalse, "PoolNotFound")
	settledPolls(t, r.name, 1)

	r.createPool()
	r.bindings.AwaitReady("chat")
	if master.Used("chat") != 100 {
		t.Errorf("purged %v", master.Purged())
	}
}

func TestLedgerOnAnExternalStoreTouchesOnlyItsOwnTenants(t *testing.T) {
	t.Parallel()
	r := newLedgerRig(t)
	master := r.createExternal(stubstore.Options{MultiTenancy: true})
	master.SetQuota("default", 500)
	master.SetQuota("ours", 700)
	harness.Must(t, master.Write("default", 100))
	r.createPool()
	r.bind("ours", "1Gi")
	r.bind("default", "1Gi")
	r.bindings.AwaitReady("ours")
	r.bindings.AwaitCondition("default", v1alpha1.ConditionDomainExclusive, metav1.ConditionFalse, "ForeignTenant")
	r.awaitRecord("&{Tenants:[ours] PendingRemovals:[] Retired:[] Kept:[]}")
	if pool := env.Pools(t).AwaitReady(r.name); pool.Status.ClientEndpoint != "127.0.0.1:50051" {
		t.Errorf("the client endpoint is %q", pool.Status.ClientEndpoint)
	}

	r.bindings.Delete("ours")
	r.bindings.Delete("default")
	r.bindings.AwaitGone("ours")
	r.awaitRecord("&{Tenants:[] PendingRemovals:[] Retired:[{Name:ours BlockSize:64 DType:bfloat16}] Kept:[]}")
	r.awaitQuotas(master, map[string]int64{"ours": 700 + 1, "default": 500})
	if master.Requests(stubstore.RemoveAll)+master.Requests(stubstore.DeleteQuota) > 0 {
		t.Error("something was removed from an external store")
	}
}

func (r *ledgerRig) createExternal(options stubstore.Options) *stubstore.Store {
	master, err := stubstore.Start(env.NextIP()+":0", options)
	harness.Must(r.t, err)
	r.t.Cleanup(master.Close)
	master.SetSegments(stubstore.Segment{Name: "127.0.0.1:12300", SizeBytes: 4 << 30})
	harness.Must(r.t, master.Promote(""))
	r.createBackend(func(b *v1alpha1.KVCacheBackend) {
		b.Spec = v1alpha1.BackendSpec{Connection: v1alpha1.Connection{External: &v1alpha1.External{Endpoints: []v1alpha1.Endpoint{
			{Name: v1alpha1.EndpointClient, Address: "127.0.0.1:50051"}, {Name: v1alpha1.EndpointAdmin, Address: master.Address()},
		}}}}
	})
	return master
}

func TestLedgerSettlesARaceForABackendWithoutOneOnTheOlderBinding(t *testing.T) {
	t.Parallel()
	for name, create := range map[string]func(*ledgerRig){
		"managed": func(r *ledgerRig) {
			r.createBackend(func(b *v1alpha1.KVCacheBackend) { b.Leader().MultiTenancy = new(false) })
		},
		"external": func(r *ledgerRig) { r.createExternal(stubstore.Options{Version: stubstore.V0311}) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newLedgerRig(t)
			r.createPool()
			r.bind("older", "1Gi")
			r.bindings.AwaitCondition("older", v1alpha1.ConditionReady, metav1.ConditionFalse, "BackendNotFound")
			r.bind("newer", "1Gi")
			create(r)
			r.bindings.AwaitCondition("older", v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonNotEnforced)
			r.bindings.AwaitCondition("newer", v1alpha1.ConditionDomainExclusive, metav1.ConditionFalse, "BackendTaken")
		})
	}
}
