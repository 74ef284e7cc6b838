//go:build e2e

package e2e

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

// injectionEngine is a client that was given nothing but the label and annotations of an engine.
type injectionEngine struct {
	*harness.Client
	name    string
	binding *harness.Binding
	// witness is configured by hand with the Binding's tenant.
	witness *harness.Client
}

func TestInjectionConnectsEnginesUnderTheirTenantAcrossAFailover(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "inject", harness.Election(v1alpha1.ElectionSupervisor, 2))
	pool := backend.NewPool(t, "32Mi")
	generic := injectionEngine{name: "Generic", binding: pool.NewBinding(t, "generic", "16Mi")}
	vllm := injectionEngine{name: "vLLM", binding: pool.NewBinding(t, "vllm", "16Mi", func(b *v1alpha1.KVCachePoolBinding) {
		// This client is no vLLM, so under Model it would share nothing, even with its witness.
		b.Spec.KeyScope = v1alpha1.KeyScopeDomain
	})}
	backend.WaitReady(t)
	for _, engine := range []*injectionEngine{&generic, &vllm} {
		engine.binding.WaitReady(t)
		engine.Client = env.StartClient(t, engine.binding.Injected(env.ClientPod(engine.binding.Namespace), engine.name))
		harness.RequireRestricted(t, engine.Pod)
		engine.witness = engine.binding.NewClient(t)
	}
	if !slices.ContainsFunc(vllm.Pod.Spec.Containers[0].Env, func(v corev1.EnvVar) bool { return v.Name == "MOONCAKE_CONFIG_PATH" }) {
		t.Fatal("the vLLM Pod was given no file to read")
	}
	injectionKeepsTenantsApart(t, "before", generic, vllm)

	backend.WaitStandbys(t, 1)
	leader := backend.WaitServing(t)
	env.DeletePod(t, leader)
	backend.WaitServing(t, leader)
	injectionKeepsTenantsApart(t, "after", generic, vllm)
	env.RequireUndisturbed(t, generic.Pod, vllm.Pod)

	injectionHoldsTheBinding(t, generic)
}

func injectionKeepsTenantsApart(t *testing.T, when string, engines ...injectionEngine) {
	t.Helper()
	for i, engine := range engines {
		key, value := engine.name+"-"+when, []byte("written by "+engine.Pod.Name)
		engine.Put(t, key, value)
		engine.RequireValue(t, key, value)
		engine.witness.RequireValue(t, key, value)
		engines[(i+1)%len(engines)].RequireMissing(t, key)
	}
}

func injectionHoldsTheBinding(t *testing.T, engine injectionEngine) {
	t.Helper()
	engine.binding.Wait(t, "the injected Pod alone to be listed", func(b *v1alpha1.KVCachePoolBinding) error {
		if users := b.Status.UsedBy; len(users) != 1 || users[0].Name != engine.Pod.Name {
			return fmt.Errorf("it is used by %v", users)
		}
		return nil
	})
	engine.binding.Delete(t)
	engine.binding.WaitCondition(t, v1alpha1.ConditionReleasable, metav1.ConditionFalse, "")
	engine.Put(t, "held", []byte("still served"))
	engine.RequireValue(t, "held", []byte("still served"))
	env.DeletePod(t, engine.Pod)
	engine.binding.WaitGone(t)
}
