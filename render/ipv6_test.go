package render_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

func TestOnlyIPv6ChangesHowTheStoreListens(t *testing.T) {
	switched := func(env []corev1.EnvVar) bool {
		return slices.Contains(env, corev1.EnvVar{Name: "MC_USE_IPV6", Value: "1"})
	}
	for family, want := range map[v1alpha1.IPFamily]bool{"": false, v1alpha1.IPv4: false, v1alpha1.IPv6: true} {
		cfg, backend := base.DefaultConfig(), memberCase(t, "disks").Defaulted()
		backend.Spec.IPFamily, backend.Leader().ElectionBackend = family, v1alpha1.ElectionSupervisor
		args := leaderDeployment(cfg, backend).Spec.Template.Spec.Containers[0].Args
		member := memberrender.DaemonSets(cfg, backend)[0].Spec.Template.Spec.Containers[0]
		for what, got := range map[string]bool{
			"RPC port": slices.Contains(args, "-rpc_address=::"), "admin port": slices.Contains(args, "-metrics_host=::"),
			"member": switched(member.Env),
		} {
			if got != want {
				t.Errorf("ipFamily %q: the %s is set for IPv6: %t", family, what, got)
			}
		}
	}
}
