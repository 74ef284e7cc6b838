package member

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// SelectsNode reports whether a node meets a group's nodeSelector and required node affinity.
func SelectsNode(group *v1alpha1.MemberGroup, node *corev1.Node) bool {
	// A term that cannot be parsed matches no node, here as in the DaemonSet controller.
	matches, _ := nodeaffinity.NewRequiredNodeAffinity(group.NodeSelector, group.Affinity).Match(node)
	return matches
}

// RequiredNodes returns the part of an affinity that takes a running member off its node, or nil.
func RequiredNodes(affinity *corev1.Affinity) *corev1.NodeSelector {
	if affinity == nil || affinity.NodeAffinity == nil {
		return nil
	}
	return affinity.NodeAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}
