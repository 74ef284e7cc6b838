//go:build e2e

package e2e

import (
	"bytes"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

const ledgerMi = 1 << 20

func proportional(b *v1alpha1.KVCacheBackend) { b.Spec.QuotaPolicy = v1alpha1.QuotaProportional }

func ledgerValue(fill byte) []byte { return bytes.Repeat([]byte{fill}, ledgerMi) }

func ledgerSetCeiling(t *testing.T, binding *harness.Binding, ceiling string) {
	t.Helper()
	binding.Edit(t, func(b *v1alpha1.KVCachePoolBinding) { b.Spec.Quota.Ceiling = resource.MustParse(ceiling) })
}

func ledgerWaitQuotas(t *testing.T, backend *harness.Backend, want map[string]int64) {
	t.Helper()
	harness.Eventually(t, fmt.Sprint("the quotas ", want), func() error {
		if got := backend.Quotas(t); !maps.Equal(got, want) {
			return fmt.Errorf("they are %v", got)
		}
		return nil
	})
}

func ledgerWaitFigures(t *testing.T, binding *harness.Binding, grant, usage string) {
	t.Helper()
	binding.Wait(t, "a grant of "+grant+" and a usage of "+usage, func(b *v1alpha1.KVCachePoolBinding) error {
		if s := b.Status; s.EffectiveQuota == nil || s.EffectiveQuota.String() != grant || s.Usage.String() != usage {
			return fmt.Errorf("they are %v and %v", s.EffectiveQuota, s.Usage)
		}
		return nil
	})
}

// ledgerOverfill writes 12Mi under a Binding of 4Mi, and returns what is left of it. Mooncake 0.3.14 evicts to below the grant.
func ledgerOverfill(t *testing.T, binding *harness.Binding, client *harness.Client) (usage string) {
	t.Helper()
	for i := range 12 {
		client.Put(t, fmt.Sprint("fill-", i), ledgerValue(byte(i)))
	}
	binding.WaitCondition(t, v1alpha1.ConditionQuotaSaturated, metav1.ConditionTrue, "AtGrant")
	if usage = "4Mi"; binding.Pool.Backend.Get(t).Spec.Image == env.Images.Next {
		usage = "3Mi"
		harness.Eventually(t, "eviction to come to rest", func() error {
			if charged := binding.Charged(t); charged != 3*ledgerMi {
				return fmt.Errorf("%d bytes are charged", charged)
			}
			return nil
		})
	}
	ledgerWaitFigures(t, binding, "4Mi", usage)
	return usage
}

func TestLedgerKeepsTenantsApartWithinTheirGrantsAndReleasesThem(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "ledger", proportional)
	pool := backend.NewPool(t, "96Mi")
	// The last domain is one that YAML would read as no text at all.
	small, large, keeper := pool.NewBinding(t, "small", "4Mi"), pool.NewBinding(t, "large", "16Mi"), pool.NewBinding(t, "null", "4Mi")
	backend.WaitReady(t)
	keeper.WaitReady(t)
	smallClient, largeClient, keeperClient, stranger := small.NewClient(t), large.NewClient(t), keeper.NewClient(t), backend.NewClient(t, "stranger")
	pods := backend.Pods(t)

	t.Log("a tenant stays at its grant, reads only its own keys, and must be registered")
	largeClient.Put(t, "shared", ledgerValue('l'))
	keeperClient.Put(t, "shared", ledgerValue('k'))
	full := ledgerOverfill(t, small, smallClient)
	largeClient.RequireValue(t, "shared", ledgerValue('l'))
	keeperClient.RequireValue(t, "shared", ledgerValue('k'))
	smallClient.RequireMissing(t, "shared")
	if code := stranger.TryPut(t, "shared", ledgerValue('s')); code == 0 {
		t.Error("an unregistered domain could write")
	}
	ledgerWaitFigures(t, large, "16Mi", "1Mi")
	large.WaitCondition(t, v1alpha1.ConditionQuotaSaturated, metav1.ConditionFalse, "")

	t.Log("ceilings of 128Mi on 64Mi of memory get half each")
	ledgerSetCeiling(t, small, "28Mi")
	ledgerSetCeiling(t, large, "96Mi")
	ledgerWaitFigures(t, small, "14Mi", full)
	ledgerWaitFigures(t, large, "48Mi", "1Mi")
	large.WaitCondition(t, v1alpha1.ConditionQuotaGranted, metav1.ConditionTrue, "Proportional")
	pool.WaitCondition(t, v1alpha1.ConditionQuotaWithinTotal, metav1.ConditionFalse, "Oversubscribed")

	t.Log("a Binding with keys just read is deleted, and another's namespace")
	smallClient.RequireValue(t, "fill-11", ledgerValue(11))
	small.Delete(t)
	if err := env.Kube.CoreV1().Namespaces().Delete(t.Context(), large.Namespace, metav1.DeleteOptions{}); err != nil {
		t.Fatal(err)
	}
	small.WaitGone(t)
	harness.Eventually(t, "the namespace to go", func() error {
		if env.Kubectl(t, "get", "namespace", large.Namespace, "--ignore-not-found") != "" {
			return fmt.Errorf("%s exists", large.Namespace)
		}
		return nil
	})
	ledgerWaitQuotas(t, backend, map[string]int64{"null": 4 * ledgerMi})
	keeperClient.RequireValue(t, "shared", ledgerValue('k'))
	pool.NewBinding(t, "small", "4Mi").NewClient(t).RequireMissing(t, "fill-11")
	env.RequireUndisturbed(t, pods...)
}

func TestLedgerGrantsNothingWithoutMembersAndReadsUsageFrom0312(t *testing.T) {
	t.Parallel()
	onNode := func(node string) harness.BackendOption {
		return func(b *v1alpha1.KVCacheBackend) { b.Groups()[0].NodeSelector = harness.OnNode(node) }
	}
	backend := env.NewBackend(t, "ledger-old", harness.Image(env.Images.Previous), onNode("no-such-node"))
	binding := backend.NewPool(t, "4Mi").NewBinding(t, "chat", "4Mi")
	binding.WaitCondition(t, v1alpha1.ConditionReady, metav1.ConditionFalse, "ZeroGrant")
	ledgerWaitFigures(t, binding, "0", "0")

	backend.Edit(t, onNode(env.StableNode))
	binding.WaitReady(t)
	ledgerOverfill(t, binding, binding.NewClient(t, harness.ClientImage(env.Images.Previous)))
	if listing := backend.Admin(t, http.MethodGet, "/api/v1/tenant_quotas", "").Body; !bytes.Contains(listing, []byte(`"used_bytes"`)) {
		t.Errorf("this master does not spell usage the old way: %s", listing)
	}
	binding.Delete(t)
	ledgerWaitQuotas(t, backend, nil)
}

func TestLedgerOffRecordsTheCeilingUntilItIsTurnedOn(t *testing.T) {
	t.Parallel()
	multiTenancy := func(on bool) harness.BackendOption {
		return func(b *v1alpha1.KVCacheBackend) { b.Leader().MultiTenancy = &on }
	}
	backend := env.NewBackend(t, "ledger-off", multiTenancy(false))
	pool := backend.NewPool(t, "32Mi")
	binding := pool.NewBinding(t, "chat", "4Mi")
	binding.WaitCondition(t, v1alpha1.ConditionReady, metav1.ConditionTrue, v1alpha1.ReasonNotEnforced)
	if requested := binding.Get(t).Status.RequestedQuota; requested.String() != "4Mi" {
		t.Errorf("the ceiling on record is %s", requested)
	}
	leader := backend.WaitServing(t)
	if command := slices.Concat(leader.Spec.Containers[0].Command, leader.Spec.Containers[0].Args); strings.Contains(fmt.Sprint(command), "tenant") {
		t.Errorf("the leader runs %q", command)
	}
	client := binding.NewClient(t)
	for i := range 8 {
		client.Put(t, fmt.Sprint("free-", i), ledgerValue(byte(i)))
	}
	for i := range 8 {
		client.RequireValue(t, fmt.Sprint("free-", i), ledgerValue(byte(i)))
	}

	second := &v1alpha1.KVCachePoolBinding{ObjectMeta: metav1.ObjectMeta{Name: "second"}, Spec: binding.Get(t).Spec}
	second.Spec.Domain.Name = "second"
	_, err := env.KVCache.KVCachePoolBindings(binding.Namespace).Create(t.Context(), second, metav1.CreateOptions{})
	if err == nil || !strings.Contains(err.Error(), "multiTenancy: true") {
		t.Errorf("a second Binding got: %v", err)
	}

	backend.Edit(t, multiTenancy(true))
	binding.WaitCondition(t, v1alpha1.ConditionQuotaGranted, metav1.ConditionTrue, "Granted")
	ledgerOverfill(t, binding, binding.NewClient(t))
	if err := backend.TryEdit(multiTenancy(false)); err == nil || !strings.Contains(err.Error(), binding.Name) {
		t.Errorf("turning the ledger off under a Binding got: %v", err)
	}
}

// Admission cannot see that two Bindings share a backend while their pools do not exist.
func TestLedgerSettlesARaceForADomainOnTheOlderBinding(t *testing.T) {
	t.Parallel()
	planned := env.Backend(harness.UniqueName("ledger-race"))
	older := planned.Pool(planned.Name+"-1").NewBinding(t, "chat", "8Mi")
	older.WaitCondition(t, v1alpha1.ConditionReady, metav1.ConditionFalse, "PoolNotFound")
	newer := planned.Pool(planned.Name+"-2").NewBinding(t, "chat", "16Mi")
	for _, binding := range []*harness.Binding{older, newer} {
		pool := &v1alpha1.KVCachePool{
			ObjectMeta: metav1.ObjectMeta{Name: binding.Pool.Name, Labels: binding.Get(t).Labels},
			Spec:       v1alpha1.PoolSpec{Backends: []string{planned.Name}, Quota: v1alpha1.PoolQuota{Total: resource.MustParse("32Mi")}},
		}
		if _, err := env.KVCache.KVCachePools().Create(context.Background(), pool, metav1.CreateOptions{}); err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { binding.Pool.Delete(t) })
		binding.WaitCondition(t, v1alpha1.ConditionReady, metav1.ConditionFalse, "BackendNotFound")
	}
	backend := env.NewBackend(t, "", func(b *v1alpha1.KVCacheBackend) { b.Name = planned.Name })

	older.WaitReady(t)
	if lost := newer.WaitCondition(t, v1alpha1.ConditionDomainExclusive, metav1.ConditionFalse, "DomainTaken"); !strings.Contains(lost.Message, older.Namespace) {
		t.Errorf("the loser does not name the holder: %s", lost.Message)
	}
	client := older.NewClient(t)
	client.Put(t, "key", ledgerValue('o'))
	newer.Delete(t)
	newer.WaitGone(t)
	newer.Pool.WaitCondition(t, v1alpha1.ConditionReleasable, metav1.ConditionTrue, "")
	ledgerWaitQuotas(t, backend, map[string]int64{"chat": 8 * ledgerMi})
	client.RequireValue(t, "key", ledgerValue('o'))
}
