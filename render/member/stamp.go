package member

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// annotationStamp holds the stamp of the Record that a member Pod or template was made from.
const annotationStamp = v1alpha1.GroupName + "/revision"

// StampOf returns the stamp in the annotations of a member Pod or template.
func StampOf(annotations map[string]string) string { return annotations[annotationStamp] }

// Changes names the aspects in which the template of one stamp differs from that of an earlier one.
func Changes(stamp, earlier string) []string {
	kept := strings.Split(earlier, ",")
	var changed []string
	for part := range strings.SplitSeq(stamp, ",") {
		if !slices.Contains(kept, part) {
			aspect, _, _ := strings.Cut(part, "=")
			changed = append(changed, aspect)
		}
	}
	return changed
}

// stampOf has one hash for each aspect of a template.
func stampOf(template *corev1.PodTemplateSpec) string {
	const hashLength = 10
	rest := template.Spec.DeepCopy()
	member := &rest.Containers[0]
	parts := []string{
		"image=" + base.Hash(member.Image)[:hashLength],
		"arguments=" + base.Hash(member.Args)[:hashLength],
		"environment=" + base.Hash(member.Env)[:hashLength],
		"resources=" + base.Hash(member.Resources)[:hashLength],
		"metadata=" + base.Hash([]map[string]string{template.Labels, template.Annotations})[:hashLength],
	}
	member.Image, member.Args, member.Env, member.Resources = "", nil, nil, corev1.ResourceRequirements{}
	for i := range rest.InitContainers {
		rest.InitContainers[i].Image, rest.InitContainers[i].Resources = "", corev1.ResourceRequirements{}
	}
	parts = append(parts, "settings="+base.Hash(rest)[:hashLength])
	return strings.Join(parts, ",")
}
