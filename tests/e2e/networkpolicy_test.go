//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/network"
	"github.com/kvcache-operator/kvcache-operator/render/running"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

// requireReach waits until a connection from one Pod to another's port succeeds, or fails.
func requireReach(t *testing.T, from, to corev1.Pod, port int, want bool) {
	t.Helper()
	const dial = `import socket, sys
try: socket.create_connection((sys.argv[1], int(sys.argv[2])), 2); print("connected")
except OSError as error: print(error)`
	harness.Eventually(t, fmt.Sprintf("%s to reach %s on %d: %t", from.Name, to.Name, port, want), func() error {
		if got := strings.TrimSpace(env.Exec(t, from, "python3", "-c", dial, to.Status.PodIP, strconv.Itoa(port))); (got == "connected") != want {
			return fmt.Errorf("the result is: %s", got)
		}
		return nil
	})
}

// idlePod runs in a namespace and does nothing.
func idlePod(t *testing.T, namespace string, options ...harness.ClientOption) corev1.Pod {
	t.Helper()
	pod := env.ClientPod(namespace)
	pod.Spec.Containers[0].Command = []string{"sleep", "3600"}
	for _, option := range options {
		option(pod)
	}
	running := env.CreatePod(t, pod)
	harness.Eventually(t, pod.Name+" to run", func() error {
		running = env.Refresh(t, running)
		return harness.PodReady(running)
	})
	return running
}

func TestNetworkPolicies(t *testing.T) {
	env.EnforcePolicies(t)
	t.Run("let an engine reach the store and not its admin ports", policiesGuardTheAdminPorts)
	t.Run("and secret tenants keep teams apart", teamsStayApart)
	t.Run("follow a share and its end", aShareBeginsAndEnds)
	t.Run("let in the node of an engine on the host network", hostNetworkEnginesAreLetIn)
	t.Run("are named in status where endPort is ignored", policiesWithoutEndPortAreNamed)
	t.Run("of a team's own are found by a check", checkNamesTheMemberThatCannotBeReached)
}

func policiesGuardTheAdminPorts(t *testing.T) {
	t.Parallel()
	const handoverPort = 9004
	backend := env.NewBackend(t, "policy", harness.KeepCache(2))
	_, engine := backend.NewInjectedClient(t, "32Mi")
	engine.Fill(t, handedKeys)
	leader, member := backend.WaitServing(t), backend.MemberPods(t)[0]
	requireReach(t, engine.Pod, leader, base.AdminPort, false)
	requireReach(t, engine.Pod, leader, handoverPort, false)
	requireReach(t, engine.Pod, member, v1alpha1.DefaultMemberPort, false)
	for _, replica := range backend.LeaderPods(t) {
		requireReach(t, replica, leader, handoverPort, true)
	}

	stranger := idlePod(t, env.NewNamespace(t, "stranger"))
	requireReach(t, stranger, leader, base.RPCPort, false)
	backend.Edit(t, func(b *v1alpha1.KVCacheBackend) { b.Managed().NetworkPolicy = v1alpha1.NetworkPolicyAdminOnly })
	requireReach(t, stranger, leader, base.RPCPort, true)
	requireReach(t, stranger, leader, base.AdminPort, false)
}

// The default policies, with their ranges cut down to the first port, stand in for such a plugin.
func policiesWithoutEndPortAreNamed(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "endport", func(b *v1alpha1.KVCacheBackend) { b.Managed().NetworkPolicy = v1alpha1.NetworkPolicyNone })
	guarded := backend.Get(t)
	guarded.Managed().NetworkPolicy = v1alpha1.NetworkPolicyAdminOnly
	for _, policy := range network.Policies(base.DefaultConfig(), guarded, running.Store{}, network.Clients{}) {
		for _, rule := range policy.Spec.Ingress {
			var firstPorts networkingv1.NetworkPolicyIngressRule
			for _, port := range rule.Ports {
				firstPorts.Ports = append(firstPorts.Ports, networkingv1.NetworkPolicyPort{Port: port.Port})
			}
			backend.Isolate(t, policy.Spec.PodSelector.MatchLabels, firstPorts)
		}
	}
	binding := backend.NewPool(t, "32Mi").NewBinding(t, "chat", "32Mi")
	binding.WaitReady(t)
	client := binding.NewClient(t)
	backend.Wait(t, "the puts to count as failing", func(b *v1alpha1.KVCacheBackend) error {
		client.TryPut(t, harness.UniqueName("block"), []byte("value"))
		if !meta.IsStatusConditionFalse(b.Status.Conditions, v1alpha1.ConditionPoolWrites) {
			return errors.New("PoolWrites is not False")
		}
		return nil
	})
	condition := backend.WaitCondition(t, v1alpha1.ConditionPoolWrites, metav1.ConditionFalse, "TransfersFailing")
	requireMentions(t, "PoolWrites", condition.Message, "endPort", "networkPolicy: None")
}
