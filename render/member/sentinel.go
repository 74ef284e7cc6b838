package member

import (
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

var sentinelScript = script("sentinel.py")

// SentinelName changes with the member's address, which its sentinel is told.
func SentinelName(backend string, member *corev1.Pod) string {
	return base.ChildName(backend, "sentinel-"+base.Hash([]string{string(member.UID), member.Status.PodIP})[:10])
}

// Sentinel returns the Pod that a drain evicts in a member's place, and waits for. A drain passes a DaemonSet's own Pods by.
// The member owns it, since kubectl drain stops at a Pod without a controller.
func Sentinel(cfg base.Config, backend *v1alpha1.KVCacheBackend, member *corev1.Pod, in Inputs) *corev1.Pod {
	meta := cfg.Meta(backend, SentinelName(backend.Name, member), base.ComponentSentinel)
	meta.OwnerReferences = []metav1.OwnerReference{{APIVersion: "v1", Kind: "Pod", Name: member.Name, UID: member.UID, Controller: new(true)}}
	meta.Annotations[base.AnnotationSafeToEvict] = "true"
	security := base.RestrictedContainer()
	if user := in.Group.SecurityContext; user != nil && user.RunAsUser != nil && *user.RunAsUser != 0 {
		security.RunAsUser, security.RunAsGroup = user.RunAsUser, user.RunAsGroup
	}
	return &corev1.Pod{ObjectMeta: meta, Spec: corev1.PodSpec{
		NodeName: member.Spec.NodeName,
		// Karpenter evicts no Pod that tolerates its NoSchedule taint.
		Tolerations:                   []corev1.Toleration{{Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute}},
		TerminationGracePeriodSeconds: new(int64(MoveTimeout(&member.ObjectMeta).Seconds())),
		ServiceAccountName:            base.MemberAccountName(backend.Name),
		AutomountServiceAccountToken:  new(false),
		EnableServiceLinks:            new(false),
		ImagePullSecrets:              in.ImagePullSecrets,
		SecurityContext:               in.PodSecurity(),
		// As PID 1 it would drop a SIGTERM that comes before its first line.
		ShareProcessNamespace: new(true),
		Containers: []corev1.Container{{
			Name: string(base.ComponentSentinel), Image: in.Image, ImagePullPolicy: corev1.PullIfNotPresent,
			Command: pythonCommand(sentinelScript, member.Status.PodIP, strconv.Itoa(int(in.Group.Port)), ReadyPath),
			Env:     hiddenDevices(),
			// It passes no scheduler, so it must fit on a full node.
			Resources: corev1.ResourceRequirements{
				Requests: corev1.ResourceList{corev1.ResourceCPU: resource.Quantity{}, corev1.ResourceMemory: resource.Quantity{}},
				Limits:   corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("200m"), corev1.ResourceMemory: resource.MustParse("64Mi")},
			},
			SecurityContext: security,
		}},
	}}
}
