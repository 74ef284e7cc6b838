// Package network renders the NetworkPolicies that say who may reach a store.
package network

import (
	"cmp"
	"maps"
	"net/netip"
	"slices"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
	"github.com/kvcache-operator/kvcache-operator/render/running"
)

// Clients are those who may use a store, in any order.
type Clients struct {
	Namespaces []string
	// Pods are their engines. One on the host network has its node's address, which no namespace matches.
	Pods []*corev1.Pod
}

// Policies returns the ingress policies of a backend's leader and members. bound
// counts only under BoundNamespaces.
//
// A policy can only allow, and the store picks its data ports at random, so each policy opens every
// port but those without authentication. It closes them for the spec and for what still runs.
func Policies(cfg base.Config, backend *v1alpha1.KVCacheBackend, store running.Store, bound Clients) []*networkingv1.NetworkPolicy {
	managed := backend.Managed()
	if managed == nil || managed.NetworkPolicyMode() == v1alpha1.NetworkPolicyNone {
		return nil
	}
	var clients []networkingv1.NetworkPolicyPeer
	if backend.KeepsUnboundOut() {
		ownPods := networkingv1.NetworkPolicyPeer{PodSelector: &metav1.LabelSelector{
			MatchLabels: map[string]string{v1alpha1.LabelBackend: base.BackendLabel(backend.Name)},
		}}
		for _, group := range store.Groups {
			bound.Pods = slices.Concat(bound.Pods, group.Pods)
		}
		clients = slices.Concat(inNamespaces(bound.Namespaces, nil), []networkingv1.NetworkPolicyPeer{ownPods}, nodesOf(bound.Pods))
	}
	operator := inNamespaces([]string{cfg.OperatorNamespace}, map[string]string{base.LabelName: base.OperatorName})
	admins := slices.Concat(operator, inNamespaces(cfg.MonitoringNamespaces, nil))
	sentinels := []networkingv1.NetworkPolicyPeer{{PodSelector: &metav1.LabelSelector{MatchLabels: base.Selector(backend.Name, base.ComponentSentinel)}}}

	leaders := base.Selector(backend.Name, base.ComponentLeader)
	rules := []networkingv1.NetworkPolicyIngressRule{
		{From: clients, Ports: portsExcept(base.AdminPort)},
		{From: admins, Ports: []networkingv1.NetworkPolicyPort{portRange(base.AdminPort, base.AdminPort)}},
	}
	if backend.Leader().KeepsCache() || store.Any(func(in *leaderrender.Inputs) bool { return in.Leader.KeepsCache() }) {
		rules[0].Ports = portsExcept(base.AdminPort, leaderrender.HandoverPort)
		rules = append(rules, networkingv1.NetworkPolicyIngressRule{
			From:  []networkingv1.NetworkPolicyPeer{{PodSelector: &metav1.LabelSelector{MatchLabels: leaders}}},
			Ports: []networkingv1.NetworkPolicyPort{portRange(leaderrender.HandoverPort, leaderrender.HandoverPort)},
		})
	}
	// A network plugin that ignores endPort opens only the first port of a range.
	rules[0].Ports = append(rules[0].Ports, portRange(base.RPCPort, base.RPCPort))
	policies := []*networkingv1.NetworkPolicy{ingressPolicy(cfg.Meta(backend, base.LeaderName(backend.Name), base.ComponentNetwork), leaders, rules...)}
	restPorts := restPorts(backend, store)
	for _, group := range slices.Sorted(maps.Keys(restPorts)) {
		rest := networkingv1.NetworkPolicyIngressRule{From: slices.Concat(operator, sentinels)}
		for _, port := range sets.List(sets.New(restPorts[group]...)) {
			rest.Ports = append(rest.Ports, portRange(port, port))
		}
		policies = append(policies, ingressPolicy(
			cfg.Meta(backend, base.MemberName(backend.Name, group), base.ComponentNetwork), memberrender.Selector(backend.Name, group),
			networkingv1.NetworkPolicyIngressRule{From: clients, Ports: portsExcept(restPorts[group]...)}, rest,
		))
	}
	return policies
}

func ingressPolicy(meta metav1.ObjectMeta, pods map[string]string, rules ...networkingv1.NetworkPolicyIngressRule) *networkingv1.NetworkPolicy {
	return &networkingv1.NetworkPolicy{ObjectMeta: meta, Spec: networkingv1.NetworkPolicySpec{
		PodSelector: metav1.LabelSelector{MatchLabels: pods},
		PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress},
		Ingress:     rules,
	}}
}

// inNamespaces returns one peer for the Pods with those labels in any of the namespaces, or no peer.
func inNamespaces(namespaces []string, pods map[string]string) []networkingv1.NetworkPolicyPeer {
	if len(namespaces) == 0 {
		return nil
	}
	peer := networkingv1.NetworkPolicyPeer{NamespaceSelector: &metav1.LabelSelector{
		MatchExpressions: []metav1.LabelSelectorRequirement{{
			Key:      corev1.LabelMetadataName,
			Operator: metav1.LabelSelectorOpIn,
			Values:   slices.Compact(slices.Sorted(slices.Values(namespaces))),
		}},
	}}
	if pods != nil {
		peer.PodSelector = &metav1.LabelSelector{MatchLabels: pods}
	}
	return []networkingv1.NetworkPolicyPeer{peer}
}

// nodesOf returns a peer for each node address that one of the Pods uses as its own.
func nodesOf(pods []*corev1.Pod) (peers []networkingv1.NetworkPolicyPeer) {
	blocks := sets.New[string]()
	for _, pod := range pods {
		for _, host := range pod.Status.HostIPs {
			if address, err := netip.ParseAddr(host.IP); err == nil && pod.Spec.HostNetwork {
				blocks.Insert(netip.PrefixFrom(address, address.BitLen()).String())
			}
		}
	}
	for _, block := range sets.List(blocks) {
		peers = append(peers, networkingv1.NetworkPolicyPeer{IPBlock: &networkingv1.IPBlock{CIDR: block}})
	}
	return peers
}

// restPorts has each group's ports, by its name.
func restPorts(backend *v1alpha1.KVCacheBackend, store running.Store) map[string][]int32 {
	ports := map[string][]int32{}
	for _, group := range backend.Groups() {
		ports[group.GroupName()] = []int32{cmp.Or(group.Port, v1alpha1.DefaultMemberPort)}
	}
	for _, group := range store.Groups {
		for _, record := range group.Records {
			ports[group.Name] = append(ports[group.Name], record.Inputs.Group.Port)
		}
	}
	return ports
}

func portsExcept(closed ...int32) []networkingv1.NetworkPolicyPort {
	const beyondHighest = 65536
	var ports []networkingv1.NetworkPolicyPort
	from := int32(1)
	for _, port := range append(slices.Sorted(slices.Values(closed)), beyondHighest) {
		if port > from {
			ports = append(ports, portRange(from, port-1))
		}
		from = port + 1
	}
	return ports
}

func portRange(first, last int32) networkingv1.NetworkPolicyPort {
	port := networkingv1.NetworkPolicyPort{Protocol: new(corev1.ProtocolTCP), Port: new(intstr.FromInt32(first))}
	if last > first {
		port.EndPort = &last
	}
	return port
}
