package render_test

import (
	"cmp"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

func TestEveryStoreContainerTakesAnAssignedUserOrLeavesItToThePlatform(t *testing.T) {
	const unset = -1
	for name, c := range map[string]struct {
		platform bool
		given    *int64
		want     int64
	}{
		"by default":  {want: base.StoreUser},
		"given":       {given: new(int64(1000700001)), want: 1000700001},
		"by platform": {platform: true, want: unset},
	} {
		cfg, backend := base.DefaultConfig(), memberCase(t, "disks").Defaulted()
		cfg.PlatformAssignsUser = c.platform
		backend.Leader().ElectionBackend = v1alpha1.ElectionSupervisor
		backend.Leader().SecurityContext = &corev1.SecurityContext{RunAsUser: c.given}
		backend.Groups()[0].SecurityContext = backend.Leader().SecurityContext
		for _, pod := range []corev1.PodSpec{leaderDeployment(cfg, backend).Spec.Template.Spec, memberrender.DaemonSets(cfg, backend)[0].Spec.Template.Spec} {
			for _, container := range slices.Concat(pod.InitContainers, pod.Containers) {
				security := container.SecurityContext
				if got := ptr.Deref(cmp.Or(security.RunAsUser, pod.SecurityContext.RunAsUser), unset); got != c.want || !*security.ReadOnlyRootFilesystem {
					t.Errorf("%s: %s runs as %d with %v", name, container.Name, got, security)
				}
			}
		}
	}
}
