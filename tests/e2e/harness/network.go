package harness

import (
	"context"
	"net/netip"
	"os"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// EnforcePolicies has NetworkPolicies take effect until the test ends, unless they do for the whole run. The test must not be parallel.
func (e *Env) EnforcePolicies(t testing.TB) {
	t.Helper()
	if os.Getenv("E2E_ENFORCE_POLICIES") != "" {
		return
	}
	turn := func(state string) {
		_, err := e.drive("enforce-policies", state)
		check(t, "turning NetworkPolicies "+state, err)
	}
	t.Cleanup(func() { turn("off") })
	turn("on")
}

// admitTests opens a backend's ports to the API server's address, and to no other. The tests' requests
// come from there, whether they run on its network or go through its proxy.
func (b *Backend) admitTests(t testing.TB) {
	t.Helper()
	servers, err := b.env.Kube.DiscoveryV1().EndpointSlices(metav1.NamespaceDefault).Get(t.Context(), "kubernetes", metav1.GetOptions{})
	check(t, "finding the API server", err)
	var peers []networkingv1.NetworkPolicyPeer
	for _, server := range servers.Endpoints {
		address := netip.MustParseAddr(server.Addresses[0])
		peers = append(peers, networkingv1.NetworkPolicyPeer{IPBlock: &networkingv1.IPBlock{CIDR: netip.PrefixFrom(address, address.BitLen()).String()}})
	}
	b.admit(t, peers...)
}

func (b *Backend) admit(t testing.TB, peers ...networkingv1.NetworkPolicyPeer) {
	t.Helper()
	b.Isolate(t, map[string]string{v1alpha1.LabelBackend: base.BackendLabel(b.Name)}, networkingv1.NetworkPolicyIngressRule{From: peers})
}

// Isolate gives the store Pods with those labels an ingress policy until the test ends.
func (b *Backend) Isolate(t testing.TB, pods map[string]string, rule networkingv1.NetworkPolicyIngressRule) {
	t.Helper()
	policies := b.env.Kube.NetworkingV1().NetworkPolicies(StoreNamespace)
	policy, err := policies.Create(t.Context(), &networkingv1.NetworkPolicy{
		ObjectMeta: suiteMeta(StoreNamespace, UniqueName("tests")),
		Spec:       networkingv1.NetworkPolicySpec{PodSelector: metav1.LabelSelector{MatchLabels: pods}, Ingress: []networkingv1.NetworkPolicyIngressRule{rule}},
	}, metav1.CreateOptions{})
	check(t, "creating a NetworkPolicy", err)
	t.Cleanup(func() {
		if !keep(t) {
			_ = policies.Delete(context.Background(), policy.Name, metav1.DeleteOptions{}) // The test may have removed the namespace.
		}
	})
}

// ipFamily returns IPv6 on such a cluster, and otherwise leaves the field out as most users do.
func (e *Env) ipFamily(t testing.TB) v1alpha1.IPFamily {
	t.Helper()
	service, err := e.Kube.CoreV1().Services(metav1.NamespaceDefault).Get(t.Context(), "kubernetes", metav1.GetOptions{})
	check(t, "finding the API server", err)
	if netip.MustParseAddr(service.Spec.ClusterIP).Is6() {
		return v1alpha1.IPv6
	}
	return ""
}
