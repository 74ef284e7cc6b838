package member

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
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

// MayShareNode reports whether one node could match two nodeSelectors.
func MayShareNode(a, b map[string]string) bool { return !labels.Conflicts(a, b) }

// MayDeselect reports whether a group's new placement could take a member off a node that its live template allows.
func MayDeselect(wanted *v1alpha1.MemberGroup, live *corev1.PodSpec) bool {
	required := RequiredNodes(wanted.Affinity)
	return required != nil && !equality.Semantic.DeepEqual(required, RequiredNodes(live.Affinity)) ||
		!labels.SelectorFromSet(wanted.NodeSelector).Matches(labels.Set(live.NodeSelector)) ||
		DropsToleration(wanted.Tolerations, live.Tolerations)
}

// DropsToleration reports whether a NoExecute taint that was tolerated may no longer be. No other taint stops a running member.
func DropsToleration(wanted, had []corev1.Toleration) bool {
	bearsEviction := func(t corev1.Toleration) bool { return t.Effect == "" || t.Effect == corev1.TaintEffectNoExecute }
	return slices.ContainsFunc(had, func(old corev1.Toleration) bool {
		return bearsEviction(old) && !slices.ContainsFunc(wanted, func(t corev1.Toleration) bool {
			anyValue := t.Operator == corev1.TolerationOpExists && (t.Key == "" || t.Key == old.Key)
			sameValue := t.Key == old.Key && t.Value == old.Value && cmp.Or(t.Operator, corev1.TolerationOpEqual) == cmp.Or(old.Operator, corev1.TolerationOpEqual)
			return bearsEviction(t) && (anyValue || sameValue)
		})
	})
}
