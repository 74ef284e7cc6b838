package informers

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

// A second member would be let onto a directory if a cached Pod no longer showed that it uses it.
func TestATrimmedPodStillShowsItsNodeAndItsDirectory(t *testing.T) {
	for want, disks := range map[string][]v1alpha1.LocalDisk{"": nil, "/mnt/kv": {{Path: "/mnt/kv"}}} {
		backend := &v1alpha1.KVCacheBackend{}
		backend.Spec.Connection.Managed = &v1alpha1.Managed{Members: []v1alpha1.MemberGroup{{CapacityPerMember: resource.MustParse("1Gi"), LocalDisks: disks}}}
		pod := &corev1.Pod{Spec: memberrender.DaemonSets(base.DefaultConfig(), backend)[0].Spec.Template.Spec}
		pod.Spec.NodeName = "node"
		trimStorePod(pod)
		if memberrender.Directory(&pod.Spec) != want || pod.Spec.NodeName != "node" || len(pod.Spec.Volumes) != len(disks) || pod.Spec.Containers != nil {
			t.Errorf("with the disks %v the cache keeps %+v", disks, pod.Spec)
		}
	}
}
