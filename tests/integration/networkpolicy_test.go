package integration

import (
	"fmt"
	"strings"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
)

func TestNetworkPoliciesFollowTheBindingsAndRestartNothing(t *testing.T) {
	t.Parallel()
	backend := harness.NewBackend(harness.Name("policies"))
	backend.Managed().NetworkPolicy = v1alpha1.NetworkPolicyBoundNamespaces
	name := env.Backends(t).Create(backend).Name
	env.Backends(t).AwaitReady(name)
	leader := env.Pods(t, name, "leader")[0]

	namespace := env.CreateNamespace(t)
	policies := harness.Of(t, env.Kube.NetworkingV1().NetworkPolicies(harness.StoreNamespace))
	names := []string{base.LeaderName(name), base.MemberName(name, "default")}
	awaitAdmitted := func(want bool) {
		for _, policy := range names {
			policies.Await(policy, "the bound namespaces", func(p *networkingv1.NetworkPolicy) error {
				if rules := p.Spec.String(); strings.Contains(rules, namespace) != want {
					return fmt.Errorf("got %s", rules)
				}
				return nil
			})
		}
	}
	env.Bindings(t, namespace).Create(harness.NewBinding(namespace, "early", name, "1Gi"))
	awaitAdmitted(false)
	env.Pools(t).Create(harness.NewPool(name, name, "1Gi"))
	awaitAdmitted(true)
	env.Bindings(t, namespace).Delete("early")
	awaitAdmitted(false)
	env.Bindings(t, namespace).Create(harness.NewBinding(namespace, "late", name, "1Gi"))
	awaitAdmitted(true)

	env.Backends(t).Update(name, func(b *v1alpha1.KVCacheBackend) { b.Managed().NetworkPolicy = v1alpha1.NetworkPolicyNone })
	for _, policy := range names {
		policies.AwaitGone(policy)
	}
	env.Backends(t).AwaitReady(name)
	if pods := env.Pods(t, name, "leader"); len(pods) != 1 || pods[0].UID != leader.UID {
		t.Error("a change of policy replaced the leader")
	}
}
