package informers

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

// The ledger would wipe whole disks if a cached Pod no longer showed that it uses one.
func TestATrimmedPodStillShowsItsNodeAndItsDisk(t *testing.T) {
	for _, disks := range [][]v1alpha1.LocalDisk{nil, {{Path: "/mnt/kv"}}} {
		cfg, backend := base.DefaultConfig(), &v1alpha1.KVCacheBackend{}
		backend.Spec.Connection.Managed = &v1alpha1.Managed{Members: []v1alpha1.MemberGroup{{CapacityPerMember: resource.MustParse("1Gi"), LocalDisks: disks}}}
		for _, template := range []corev1.PodTemplateSpec{
			leaderrender.Deployment(cfg, backend).Spec.Template, memberrender.DaemonSets(cfg, backend)[0].Spec.Template,
		} {
			pod := &corev1.Pod{Spec: template.Spec}
			pod.Spec.NodeName = "node"
			trimStorePod(pod)
			if base.UsesDisk(pod) != (disks != nil) || pod.Spec.NodeName != "node" || pod.Spec.Volumes != nil {
				t.Errorf("with the disks %v the cache keeps %+v", disks, pod.Spec)
			}
		}
	}
}
