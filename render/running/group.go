package running

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

// Group is what one group's members run. The spec may no longer have it.
type Group struct {
	Name string
	// Set is nil if there is no DaemonSet.
	Set *appsv1.DaemonSet
	// Current is what a new Pod would run: the DaemonSet's record, or the last one if the spec has the group and
	// its DaemonSet has been deleted. It is nil otherwise.
	Current *memberrender.Record
	// Records has Current and those of the Pods, each once. That of a Pod may be missing.
	Records []*memberrender.Record
	// Pods includes terminating Pods, but none that has finished.
	Pods []*corev1.Pod
}

// groupsOf returns the groups that are in the spec or have objects, by name.
func groupsOf(backend *v1alpha1.KVCacheBackend, o Objects) []Group {
	byName := map[string]*Group{}
	named := func(name string) *Group {
		if byName[name] == nil {
			byName[name] = &Group{Name: name}
		}
		return byName[name]
	}
	for _, set := range o.DaemonSets {
		g := named(set.Labels[v1alpha1.LabelGroup])
		g.Set = set
		if stamp := memberrender.StampOf(set.Spec.Template.Annotations); !g.load(o.Revisions, stamp) {
			g.Records = append(g.Records, RecoverMember(set, &set.Spec.Template))
		}
		g.Current = g.Records[0]
	}
	for _, spec := range backend.Groups() {
		if g := named(spec.GroupName()); g.Set == nil {
			if g.Current = g.latest(controlled(o.Revisions, backend), ""); g.Current != nil {
				g.Records = append(g.Records, g.Current)
			}
		}
	}
	for _, pod := range o.Pods {
		if pod.Labels[v1alpha1.LabelComponent] == string(base.ComponentMember) && !base.PodFinished(pod) {
			g := named(pod.Labels[v1alpha1.LabelGroup])
			if g.Pods = append(g.Pods, pod); g.RecordOf(pod) == nil {
				g.load(o.Revisions, memberrender.StampOf(pod.Annotations))
			}
		}
	}
	groups := make([]Group, 0, len(byName))
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		groups = append(groups, *byName[name])
	}
	return groups
}

// RecoverMember makes the record of a template that a DaemonSet has, or has had.
func RecoverMember(workload metav1.Object, template *corev1.PodTemplateSpec) *memberrender.Record {
	record := base.Recover[memberrender.Inputs](workload, memberrender.StampOf(template.Annotations), template)
	pod := &record.Template.Spec
	pod.NodeSelector, pod.Tolerations, pod.Affinity = nil, nil, nil
	return record
}

func (g *Group) load(revisions []*appsv1.ControllerRevision, stamp string) (found bool) {
	record := g.latest(revisions, stamp)
	if found = record != nil && record.Stamp == stamp; found {
		g.Records = append(g.Records, record)
	}
	return found
}

// latest takes any stamp for an empty one.
func (g *Group) latest(revisions []*appsv1.ControllerRevision, stamp string) *memberrender.Record {
	return latest(revisions, func(revision *appsv1.ControllerRevision) *memberrender.Record {
		if r := In(revision).Member; r != nil && r.Inputs.Group.Name == g.Name && (stamp == "" || r.Stamp == stamp) {
			return r
		}
		return nil
	})
}

// RecordOf returns what one of the group's Pods was made from, or nil if that is not known.
func (g Group) RecordOf(pod *corev1.Pod) *memberrender.Record {
	for _, record := range g.Records {
		if record.Stamp == memberrender.StampOf(pod.Annotations) {
			return record
		}
	}
	return nil
}

// Wanted returns the record that a defaulted spec asks for. It may be one that only Pods still run, so that
// undoing an edit restarts none of those.
func (g Group) Wanted(cfg base.Config, backend *v1alpha1.KVCacheBackend, spec *v1alpha1.MemberGroup) *memberrender.Record {
	return base.Choose(cfg, backend.Name, memberrender.InputsOf(cfg, backend, spec), g.Records...)
}
