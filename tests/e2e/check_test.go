//go:build e2e

package e2e

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	networking "k8s.io/client-go/applyconfigurations/networking/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

func requirePassed(t *testing.T, report harness.Checked, members int) {
	t.Helper()
	if len(report.Failures) > 0 || len(report.Members) != members {
		t.Fatalf("want %d members that pass, got %+v", members, report)
	}
	for _, m := range report.Members {
		if m.Result != "Passed" || m.Node == "" || m.LatencySeconds <= 0 {
			t.Errorf("got %+v, with %q", m, report.Warnings)
		}
	}
}

func requireFailure(t *testing.T, report harness.Checked, step string, words ...string) {
	t.Helper()
	if len(report.Failures) == 0 || report.Failures[0].Step != step || report.Failures[0].Remedy == "" {
		t.Fatalf("want a failure in the step %s, got %+v", step, report)
	}
	requireMentions(t, "the failure", fmt.Sprint(report.Failures[0]), words...)
}

func requireOnlyPod(t *testing.T, pod corev1.Pod) {
	t.Helper()
	if pods := env.Kubectl(t, "get", "pods", "-n", pod.Namespace, "-o", "name"); pods != "pod/"+pod.Name+"\n" {
		t.Errorf("the namespace has %q", pods)
	}
}

func TestCheckTriesEachMemberWithATeamsRightsAndLeavesNothing(t *testing.T) {
	t.Parallel()
	for name, image := range map[string]string{"Usual": env.Images.Usual, "0314": env.Images.Next} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			backend := env.NewBackend(t, "check", harness.Image(image), harness.OnEveryNode, harness.KeepCache(1), func(b *v1alpha1.KVCacheBackend) {
				b.Leader().ExtraArgs = []string{"-default_kv_lease_ttl=3000"}
			})
			binding, client := backend.NewInjectedClient(t, "32Mi", harness.ClientImage(image))
			as := "--as=" + env.Developer(t, binding.Namespace)

			report := env.Check(t, binding.Namespace, binding.Name, as)
			requirePassed(t, report, 3)
			for _, m := range report.Members {
				if m.PutBytesPerSecond <= 0 || m.GetBytesPerSecond <= 0 || !strings.Contains(image, report.ClientVersion[:6]) {
					t.Errorf("Mooncake %s gave %+v", report.ClientVersion, m)
				}
			}
			requireOnlyPod(t, client.Pod)
			harness.Eventually(t, "the domain to be empty", func() error {
				if charged := binding.Charged(t); charged > 0 {
					return fmt.Errorf("it holds %d bytes", charged)
				}
				return nil
			})

			// Under 0.3.14 a domain stays below 95% of its grant.
			full := harness.Keys{Prefix: "full", Count: map[string]int{"Usual": 512, "0314": 435}[name], Bytes: 64 << 10}
			client.Fill(t, full)
			report = env.Check(t, binding.Namespace, "pod/"+client.Pod.Name, as)
			requirePassed(t, report, 3)
			if !report.Engine.Guarded || len(report.Warnings) > 0 {
				t.Errorf("got %+v, with %q", report.Engine, report.Warnings)
			}
			if left := client.Readable(t, full); left < full.Count-(1<<20)/full.Bytes-3 {
				t.Errorf("%d of a full domain's %d keys are left", left, full.Count)
			}
			requireOnlyPod(t, client.Pod)
		})
	}
}

func TestCheckNamesWhatIsWrong(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "check")
	binding, client := backend.NewInjectedClient(t, "32Mi")
	namespace, pod := binding.Namespace, "pod/"+client.Pod.Name
	requireFailure(t, env.Check(t, namespace, "mistyped"), "start", "has no KVCachePoolBinding of this name")
	requireFailure(t, env.Check(t, namespace, "pod/mistyped"), "start", "not found")
	requireFailure(t, env.Check(t, namespace, binding.Name, "--as=nobody"), "start", "the right to create")
	requireFailure(t, env.Check(t, namespace, binding.Name, "--image=localhost:1/absent:1"), "start", "localhost:1/absent:1", "--image")
	if env.Images.Previous != "" {
		requireFailure(t, env.Check(t, namespace, binding.Name, "--image="+env.Images.Previous), "put", "the client is 0.3.12", "same release")
	}
	requireOnlyPod(t, client.Pod)
	requireFailure(t, env.Check(t, namespace, "pod/"+idlePod(t, namespace).Name), "start", "not injected")

	harness.MustRun(t, "kubectl-kvcache", "flush", binding.Name, "-n", namespace, "--yes", "--new-tenant")
	binding.WaitCondition(t, v1alpha1.ConditionEnginesCurrent, metav1.ConditionFalse, "")
	binding.WaitCondition(t, v1alpha1.ConditionQuotaGranted, metav1.ConditionTrue, "")
	requireFailure(t, env.Check(t, namespace, pod), "settings", "another tenant", "replace the Pod")
	requirePassed(t, env.Check(t, namespace, binding.Name), 1)
}

func checkNamesTheMemberThatCannotBeReached(t *testing.T) {
	t.Parallel()
	backend := env.NewBackend(t, "check", harness.OnEveryNode)
	binding, client := backend.NewInjectedClient(t, "32Mi")
	shutOut := func(pod corev1.Pod) {
		address := netip.MustParseAddr(pod.Status.PodIP)
		allowed := networking.IPBlock().WithCIDR(netip.PrefixFrom(address, 0).Masked().String()).WithExcept(netip.PrefixFrom(address, address.BitLen()).String())
		policy := networking.NetworkPolicy("own", binding.Namespace).WithSpec(networking.NetworkPolicySpec().WithPolicyTypes(networkingv1.PolicyTypeEgress).
			WithEgress(networking.NetworkPolicyEgressRule().WithTo(networking.NetworkPolicyPeer().WithIPBlock(allowed))))
		if _, err := env.Kube.NetworkingV1().NetworkPolicies(binding.Namespace).Apply(t.Context(), policy, metav1.ApplyOptions{FieldManager: "test"}); err != nil {
			t.Fatal(err)
		}
	}
	member, leader := backend.MemberPods(t)[0], backend.WaitServing(t)
	// The leader comes first, since its port shows when a policy is in force.
	shutOut(leader)
	requireReach(t, client.Pod, leader, base.RPCPort, false)
	requireFailure(t, env.Check(t, binding.Namespace, "pod/"+client.Pod.Name), "reach", "a leader serves")
	shutOut(member)
	requireReach(t, client.Pod, leader, base.RPCPort, true)
	report := env.Check(t, binding.Namespace, "pod/"+client.Pod.Name)
	requireFailure(t, report, "put", member.Status.PodIP+":", member.Spec.NodeName, "NetworkPolicy")
	if len(report.Failures) != 1 || strings.Count(fmt.Sprint(report.Members), "Passed") != 2 {
		t.Errorf("the other members should pass: %+v", report)
	}
}
