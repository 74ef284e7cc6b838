package network_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
	"github.com/kvcache-operator/kvcache-operator/render/network"
	"github.com/kvcache-operator/kvcache-operator/render/running"
)

// flowEnd is a Pod as a NetworkPolicy sees it.
type flowEnd struct {
	namespace string
	labels    map[string]string
}

func flowBackend(name string, mode v1alpha1.NetworkPolicyMode) *v1alpha1.KVCacheBackend {
	size := resource.MustParse("1Gi")
	return &v1alpha1.KVCacheBackend{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: v1alpha1.BackendSpec{Connection: v1alpha1.Connection{Managed: &v1alpha1.Managed{
			NetworkPolicy: mode,
			Members:       []v1alpha1.MemberGroup{{CapacityPerMember: size}, {Name: "other-port", Port: 9000, CapacityPerMember: size}},
		}}},
	}
}

func TestTheLeaderStaysReachableWhereEndPortIsIgnored(t *testing.T) {
	ports := network.Policies(base.DefaultConfig(), flowBackend("dram", ""), running.Store{}, network.Clients{})[0].Spec.Ingress[0].Ports
	if !slices.ContainsFunc(ports, func(p networkingv1.NetworkPolicyPort) bool { return p.Port.IntVal == base.RPCPort }) {
		t.Errorf("no entry of %v starts at the RPC port", ports)
	}
}

func TestNetworkPoliciesAllowExactlyTheIntendedFlows(t *testing.T) {
	cfg := base.DefaultConfig()
	cfg.MonitoringNamespaces = []string{"monitoring"}
	members := memberrender.DaemonSets(cfg, flowBackend("dram", ""))
	var (
		leader     = flowEnd{cfg.StoreNamespace, running.Settled(cfg, flowBackend("dram", "")).Current.Template.Labels}
		member     = flowEnd{cfg.StoreNamespace, members[0].Spec.Template.Labels}
		member9000 = flowEnd{cfg.StoreNamespace, members[1].Spec.Template.Labels}
		neighbour  = flowEnd{cfg.StoreNamespace, memberrender.DaemonSets(cfg, flowBackend("next", ""))[0].Spec.Template.Labels}
		operator   = flowEnd{cfg.OperatorNamespace, map[string]string{base.LabelName: base.OperatorName}}
		bystander  = flowEnd{cfg.OperatorNamespace, nil}
		prometheus = flowEnd{"monitoring", nil}
		engine     = flowEnd{"team-a", nil}
		stranger   = flowEnd{"team-z", nil}
		lookalike  = flowEnd{"team-z", maps.Clone(member.labels)}
	)
	lookalike.labels[base.LabelName] = base.OperatorName

	for _, flow := range []struct {
		name             string
		from, to         flowEnd
		port             int32
		adminOnly, bound bool
	}{
		{"the operator reaches the admin port", operator, leader, 9003, true, true},
		{"monitoring reaches the admin port", prometheus, leader, 9003, true, true},
		{"another Pod beside the operator does not", bystander, leader, 9003, false, false},
		{"an engine does not", engine, leader, 9003, false, false},
		{"a member does not", member, leader, 9003, false, false},
		{"borrowed labels do not open the admin port", lookalike, leader, 9003, false, false},
		{"borrowed labels do not open the store", lookalike, leader, 50051, true, false},
		{"a member reaches the leader", member, leader, 50051, true, true},
		{"an engine reaches the leader", engine, leader, 50051, true, true},
		{"an unbound namespace and the leader", stranger, leader, 50051, true, false},
		{"another backend's member and the leader", neighbour, leader, 50051, true, false},
		{"an engine reaches a segment port", engine, member, 12300, true, true},
		{"an engine reaches a data port", engine, member, 16999, true, true},
		{"an engine reaches a disk's ephemeral port", engine, member, 60999, true, true},
		{"members reach each other", member9000, member, 15000, true, true},
		{"an unbound namespace and a data port", stranger, member, 15000, true, false},
		{"an engine cannot reach the REST port", engine, member, 8080, false, false},
		{"nor can a member", member9000, member, 8080, false, false},
		{"the operator can, to order a move", operator, member, 8080, true, true},
		{"a group's own REST port is closed", engine, member9000, 9000, false, false},
		{"and the default one is open there", engine, member9000, 8080, true, true},
		{"another backend is not covered", stranger, neighbour, 8080, true, true},
	} {
		for mode, want := range map[v1alpha1.NetworkPolicyMode]bool{
			"": flow.bound, v1alpha1.NetworkPolicyAdminOnly: flow.adminOnly,
			v1alpha1.NetworkPolicyBoundNamespaces: flow.bound, v1alpha1.NetworkPolicyNone: true,
		} {
			policies := network.Policies(cfg, flowBackend("dram", mode), running.Store{}, network.Clients{Namespaces: []string{"team-b", "team-a", "team-b"}})
			if got := flowAllowed(t, policies, flow.from, flow.to, flow.port); got != want {
				t.Errorf("networkPolicy %q: %s: allowed = %t, want %t", mode, flow.name, got, want)
			}
		}
	}

	unbound := network.Policies(cfg, flowBackend("dram", v1alpha1.NetworkPolicyBoundNamespaces), running.Store{}, network.Clients{})
	if flowAllowed(t, unbound, engine, leader, 50051) || !flowAllowed(t, unbound, member, leader, 50051) {
		t.Error("with no Binding, only the store's own Pods should reach it")
	}
}

func TestOnlyABackendsOwnLeadersReachItsHandoverPort(t *testing.T) {
	cfg, backend := base.DefaultConfig(), flowBackend("dram", v1alpha1.NetworkPolicyAdminOnly)
	backend.Managed().Leader = &v1alpha1.Leader{ElectionBackend: v1alpha1.ElectionSupervisor, Handover: v1alpha1.HandoverKeepCache}
	policies := network.Policies(cfg, backend, running.Store{}, network.Clients{Namespaces: []string{"team-a"}})
	leader := flowEnd{cfg.StoreNamespace, running.Settled(cfg, backend).Current.Template.Labels}
	if !flowAllowed(t, policies, leader, leader, 9004) {
		t.Error("a leader does not")
	}
	for name, from := range map[string]flowEnd{
		"an engine":                {"team-a", nil},
		"borrowed labels":          {"team-a", leader.labels},
		"a member":                 {cfg.StoreNamespace, base.Selector("dram", base.ComponentMember)},
		"another backend's leader": {cfg.StoreNamespace, base.Selector("next", base.ComponentLeader)},
		"the operator":             {cfg.OperatorNamespace, map[string]string{base.LabelName: base.OperatorName}},
	} {
		if flowAllowed(t, policies, from, leader, 9004) || !flowAllowed(t, policies, from, leader, 50051) {
			t.Errorf("%s should reach the RPC port, and not the hand-over port", name)
		}
	}
}

// flowAllowed evaluates ingress as the NetworkPolicy API defines it.
func flowAllowed(t *testing.T, policies []*networkingv1.NetworkPolicy, from, to flowEnd, port int32) bool {
	t.Helper()
	selects := func(selector *metav1.LabelSelector, set map[string]string) bool {
		parsed, err := metav1.LabelSelectorAsSelector(selector)
		if err != nil {
			t.Fatal(err)
		}
		return selector == nil || parsed.Matches(labels.Set(set))
	}
	isolated := false
	for _, policy := range policies {
		if policy.Namespace != to.namespace || !selects(&policy.Spec.PodSelector, to.labels) {
			continue
		}
		isolated = true
		for _, rule := range policy.Spec.Ingress {
			peer := slices.ContainsFunc(rule.From, func(peer networkingv1.NetworkPolicyPeer) bool {
				return (peer.NamespaceSelector != nil || from.namespace == policy.Namespace) &&
					selects(peer.NamespaceSelector, map[string]string{corev1.LabelMetadataName: from.namespace}) &&
					selects(peer.PodSelector, from.labels)
			})
			open := slices.ContainsFunc(rule.Ports, func(p networkingv1.NetworkPolicyPort) bool {
				return port == p.Port.IntVal || (p.EndPort != nil && port > p.Port.IntVal && port <= *p.EndPort)
			})
			if (peer || len(rule.From) == 0) && (open || len(rule.Ports) == 0) {
				return true
			}
		}
	}
	return !isolated
}

func TestAPortStaysClosedWhileAnythingRunsThatListensOnIt(t *testing.T) {
	cfg, backend := base.DefaultConfig(), flowBackend("dram", v1alpha1.NetworkPolicyAdminOnly)
	backend.Managed().Leader = &v1alpha1.Leader{ElectionBackend: v1alpha1.ElectionSupervisor, Handover: v1alpha1.HandoverKeepCache}
	store := running.Settled(cfg, backend)
	backend.Leader().Handover, backend.Managed().Members = v1alpha1.HandoverNone, backend.Groups()[:1]
	backend.Groups()[0].Port = 8081
	in := func(labels map[string]string) flowEnd { return flowEnd{cfg.StoreNamespace, labels} }
	first, removed := in(store.Groups[0].Pods[0].Labels), in(store.Groups[1].Pods[0].Labels)
	for port, to := range map[int32]flowEnd{9004: in(store.Current.Template.Labels), 8080: first, 9000: removed} {
		if flowAllowed(t, network.Policies(cfg, backend, store, network.Clients{}), flowEnd{namespace: "team-a"}, to, port) {
			t.Errorf("port %d is open while the edit waits", port)
		}
		if !flowAllowed(t, network.Policies(cfg, backend, running.Settled(cfg, backend), network.Clients{}), flowEnd{namespace: "team-a"}, to, port) {
			t.Errorf("port %d is still closed after the edit", port)
		}
	}
}

func TestOnlyTheNodesOfHostNetworkMembersAndEnginesAreLetIn(t *testing.T) {
	on := func(hostNetwork bool, addresses ...string) *corev1.Pod {
		pod := &corev1.Pod{Spec: corev1.PodSpec{HostNetwork: hostNetwork}}
		for _, address := range addresses {
			pod.Status.HostIPs = append(pod.Status.HostIPs, corev1.HostIP{IP: address})
		}
		return pod
	}
	store := running.Store{Groups: []running.Group{{Name: "default", Pods: []*corev1.Pod{on(true, "192.0.2.1", "2001:db8::1"), on(true)}}}}
	clients := network.Clients{Pods: []*corev1.Pod{on(true, "192.0.2.2"), on(true, "192.0.2.1"), on(false, "192.0.2.3")}}
	for _, policy := range network.Policies(base.DefaultConfig(), flowBackend("dram", ""), store, clients) {
		var blocks []string
		for i, rule := range policy.Spec.Ingress {
			for _, peer := range rule.From {
				if peer.IPBlock != nil {
					blocks = append(blocks, fmt.Sprint(i, " ", peer.IPBlock.CIDR))
				}
			}
		}
		if want := []string{"0 192.0.2.1/32", "0 192.0.2.2/32", "0 2001:db8::1/128"}; !slices.Equal(blocks, want) {
			t.Errorf("%s lets in %v, want %v", policy.Name, blocks, want)
		}
	}
}
