package member

import (
	"cmp"
	"maps"
	"path"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

var diskCleanScript = script("disk_clean.py")

// CleanerName names the Pod that empties one group's directory on one node.
func CleanerName(backend, group, node string) string {
	return base.ChildName(backend, "clean-"+base.Hash([]string{group, node}))
}

// Cleaner returns the Pod that removes a group's files from its directory on one node. It runs as root,
// because the files may be any earlier member's.
func Cleaner(cfg base.Config, backend *v1alpha1.KVCacheBackend, group *v1alpha1.MemberGroup, node string) *corev1.Pod {
	// The runtime resolves a host path, so only its parent can show whether it is a link.
	const parentPath = "/var/lib/kvcache-parent"
	parent, name := path.Split(path.Clean(group.Disk().Path))
	// The kubelet expands $(NAME) in a command, and reads $$ as one dollar sign.
	asOnNode := path.Join(parentPath, strings.ReplaceAll(name, "$", "$$"))

	security := base.RestrictedContainer()
	security.RunAsUser, security.RunAsNonRoot = new(int64(0)), new(false)
	security.Capabilities.Add = []corev1.Capability{"DAC_OVERRIDE", "FOWNER"}
	if group.SecurityContext != nil {
		security.SELinuxOptions = group.SecurityContext.SELinuxOptions.DeepCopy()
	}
	pod := &corev1.Pod{
		ObjectMeta: cfg.Meta(backend, CleanerName(backend.Name, group.GroupName(), node), base.ComponentCleaner),
		Spec: corev1.PodSpec{
			NodeName:                     node,
			RestartPolicy:                corev1.RestartPolicyNever,
			ActiveDeadlineSeconds:        new(int64(3600)),
			AutomountServiceAccountToken: new(false),
			EnableServiceLinks:           new(false),
			ImagePullSecrets:             backend.Spec.ImagePullSecrets,
			Tolerations:                  []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
			SecurityContext:              base.RestrictedPod(),
			Containers: []corev1.Container{{
				Name:            string(base.ComponentCleaner),
				Image:           cmp.Or(group.Image, cfg.Image(backend)),
				ImagePullPolicy: backend.Spec.ImagePullPolicy,
				Command:         pythonCommand(diskCleanScript, strconv.FormatInt(backend.CreationTimestamp.Unix(), 10), memberDiskPath, asOnNode),
				Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
					corev1.ResourceCPU:    resource.MustParse("10m"),
					corev1.ResourceMemory: resource.MustParse("32Mi"),
				}},
				SecurityContext:          security,
				TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
			}},
		},
	}
	// A quota that demanded limits of the members demands them of the cleaner.
	if group.Resources != nil {
		limits := maps.Clone(group.Resources.Limits)
		maps.DeleteFunc(limits, func(name corev1.ResourceName, _ resource.Quantity) bool {
			return name != corev1.ResourceCPU && name != corev1.ResourceMemory && name != corev1.ResourceEphemeralStorage
		})
		pod.Spec.Containers[0].Resources = base.MergeResources(pod.Spec.Containers[0].Resources, &corev1.ResourceRequirements{Limits: limits})
	}
	mountInMember(&pod.Spec, corev1.VolumeMount{Name: DiskVolume, MountPath: memberDiskPath}, hostPathVolume(group.Disk().Path, corev1.HostPathDirectory))
	mountInMember(&pod.Spec, corev1.VolumeMount{Name: "parent", MountPath: parentPath, ReadOnly: true}, hostPathVolume(path.Clean(parent), corev1.HostPathDirectory))
	return pod
}
