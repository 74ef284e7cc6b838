package harness

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// Backend is a handle on a KVCacheBackend and its Pods.
type Backend struct {
	Object[*v1alpha1.KVCacheBackend]
}

// BackendOption changes a backend. It also suits Backend.Edit.
type BackendOption = func(*v1alpha1.KVCacheBackend)

// Election sets the mode and the number of leader replicas, with no hand-over.
func Election(mode v1alpha1.ElectionBackend, replicas int32) BackendOption {
	return func(b *v1alpha1.KVCacheBackend) {
		b.Leader().ElectionBackend, b.Leader().Handover, b.Leader().Replicas = mode, v1alpha1.HandoverNone, &replicas
	}
}

// Image sets the store's image.
func Image(image string) BackendOption {
	return func(b *v1alpha1.KVCacheBackend) { b.Spec.Image = image }
}

// Group is a small member group: 64Mi on each node that the selector matches.
func Group(name string, nodeSelector map[string]string) v1alpha1.MemberGroup {
	return v1alpha1.MemberGroup{
		Name:              name,
		CapacityPerMember: resource.MustParse("64Mi"),
		LocalBufferSize:   ptr.To(resource.MustParse("16Mi")),
		PodSettings:       v1alpha1.PodSettings{NodeSelector: nodeSelector, Resources: slightCPU()},
	}
}

// Capacity sets the memory of each member of the first group.
func Capacity(size string) BackendOption {
	return func(b *v1alpha1.KVCacheBackend) { b.Groups()[0].CapacityPerMember = resource.MustParse(size) }
}

// MembersOn moves the first group to one node.
func MembersOn(node string) BackendOption {
	return func(b *v1alpha1.KVCacheBackend) { b.Groups()[0].NodeSelector = OnNode(node) }
}

// slightCPU lets many stores share a small node.
func slightCPU() *corev1.ResourceRequirements {
	return &corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m")}}
}

// NewBackend creates a backend and does not wait for it. Before the options it has one unelected leader,
// kept to the spare nodes, and one Group on the stable node. Unless an option names an image, it gets
// Images.Lease under Mooncake's own election and Images.Store otherwise.
func (e *Env) NewBackend(t testing.TB, prefix string, options ...BackendOption) *Backend {
	t.Helper()
	object := &v1alpha1.KVCacheBackend{ObjectMeta: suiteMeta("", UniqueName(prefix))}
	object.Spec.IPFamily = e.ipFamily(t)
	object.Spec.Connection.Managed = &v1alpha1.Managed{
		Leader: &v1alpha1.Leader{
			ElectionBackend: v1alpha1.ElectionNone,
			Affinity:        e.OnSpareNodes(),
			PodSettings:     v1alpha1.PodSettings{Resources: slightCPU()},
		},
		Members: []v1alpha1.MemberGroup{Group(v1alpha1.DefaultGroupName, OnNode(e.StableNode))},
	}
	for _, option := range options {
		option(object)
	}
	if object.Managed() != nil && object.Spec.Image == "" {
		object.Spec.Image = e.Images.Store
		if leader := object.Leader(); leader != nil && leader.Handover == v1alpha1.HandoverNone && leader.Mode().Native {
			object.Spec.Image = e.Images.Lease
		}
	}
	backend := e.Backend(object.Name)
	if managed := object.Managed(); managed != nil && managed.NetworkPolicy != v1alpha1.NetworkPolicyNone {
		backend.admitTests(t)
	}
	backend.create(t, object)
	t.Cleanup(func() {
		if t.Failed() {
			backend.describePods(t)
		}
	})
	return backend
}

// Backend is a handle on a backend that something else made and will remove.
func (e *Env) Backend(name string) *Backend {
	return &Backend{Object[*v1alpha1.KVCacheBackend]{
		Name: name, env: e, client: e.KVCache.KVCacheBackends(),
		status: func(b *v1alpha1.KVCacheBackend) v1alpha1.CommonStatus { return b.Status.CommonStatus },
	}}
}

// OnSpareNodes keeps Pods off the stable node.
func (e *Env) OnSpareNodes() *corev1.Affinity {
	return &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: e.SpareNodes}},
		}}},
	}}
}
