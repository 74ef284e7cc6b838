package member

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// AnnotationRevision holds a member Pod's Revision.
const AnnotationRevision = v1alpha1.GroupName + "/revision"

// Revision identifies a member's template as rendered, leaving out where it may run. It has one
// hash for each aspect, so that two revisions tell what changed. Whatever a mutating webhook does
// to the Pod afterwards has no part in it.
type Revision string

// RevisionOf returns the revision in the annotations of a member Pod or template.
func RevisionOf(annotations map[string]string) Revision {
	return Revision(annotations[AnnotationRevision])
}

// Changes names the aspects in which a revision differs from an earlier one.
func (r Revision) Changes(earlier Revision) []string {
	kept := strings.Split(string(earlier), ",")
	var changed []string
	for part := range strings.SplitSeq(string(r), ",") {
		if !slices.Contains(kept, part) {
			aspect, _, _ := strings.Cut(part, "=")
			changed = append(changed, aspect)
		}
	}
	return changed
}

// RestartedGroups names the groups whose members an edit would restart.
func RestartedGroups(cfg base.Config, old, edited *v1alpha1.KVCacheBackend) []string {
	before, after := firstRevisions(cfg, old), firstRevisions(cfg, edited)
	var groups []string
	for _, group := range edited.Groups() {
		name := group.GroupName()
		if revision, existed := before[name]; existed && revision != after[name] {
			groups = append(groups, name)
		}
	}
	return groups
}

// firstRevisions returns each group's Revision at template revision 1. A later one can hide an edit,
// by a default that equals the new value.
func firstRevisions(cfg base.Config, backend *v1alpha1.KVCacheBackend) map[string]Revision {
	backend = backend.Defaulted()
	revisions := map[string]Revision{}
	for _, group := range backend.Groups() {
		template := memberTemplate(cfg, backend, &group)
		stampRevision(&template)
		revisions[group.Name] = RevisionOf(template.Annotations)
	}
	return revisions
}

func stampRevision(template *corev1.PodTemplateSpec) {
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
	rest.NodeSelector, rest.Tolerations, rest.Affinity = nil, nil, nil
	parts = append(parts, "settings="+base.Hash(rest)[:hashLength])
	template.Annotations[AnnotationRevision] = strings.Join(parts, ",")
}
