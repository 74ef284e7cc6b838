package membership

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

// heldSets returns, by name, the DaemonSets that stay as they are while updates are held: those whose
// members the spec would restart or stop. A group with no ready member is being repaired, and an edit
// back to the template of a ready one restarts none.
func heldSets(backend *v1alpha1.KVCacheBackend, rendered, live []*appsv1.DaemonSet, pods []*corev1.Pod) map[string]*appsv1.DaemonSet {
	held := map[string]*appsv1.DaemonSet{}
	for _, set := range live {
		ready := map[memberrender.Revision]bool{}
		for _, pod := range pods {
			if metav1.IsControlledBy(pod, set) && (&member{pod: pod, container: memberContainer(pod)}).ready() {
				ready[memberrender.RevisionOf(pod.Annotations)] = true
			}
		}
		i := slices.IndexFunc(rendered, func(wanted *appsv1.DaemonSet) bool { return wanted.Name == set.Name })
		if len(ready) > 0 && metav1.IsControlledBy(set, backend) && (i < 0 || disturbs(rendered[i], set, ready)) {
			held[set.Name] = set
		}
	}
	return held
}

func disturbs(wanted, live *appsv1.DaemonSet, ready map[memberrender.Revision]bool) bool {
	revision := memberrender.RevisionOf(wanted.Spec.Template.Annotations)
	restarts := revision != memberrender.RevisionOf(live.Spec.Template.Annotations) && !ready[revision]
	return restarts || mayDeselect(&wanted.Spec.Template.Spec, &live.Spec.Template.Spec)
}

// mayDeselect reports whether a new template could rule out a node that the live one allows.
func mayDeselect(wanted, live *corev1.PodSpec) bool {
	if required := memberrender.RequiredNodes(wanted.Affinity); required != nil && !equality.Semantic.DeepEqual(required, memberrender.RequiredNodes(live.Affinity)) {
		return true
	}
	return !labels.SelectorFromSet(wanted.NodeSelector).Matches(labels.Set(live.NodeSelector))
}

// heldUpdate says which groups wait, until when, and what it will cost. It is empty if none does.
func (a *assessment) heldUpdate() string {
	var groups []string
	for _, set := range a.held {
		groups = append(groups, set.Labels[v1alpha1.LabelGroup])
	}
	for _, g := range a.groups {
		if a.hold.Active() && g.count((*member).outdated) > 0 {
			groups = append(groups, g.spec.Name)
		}
	}
	if len(groups) == 0 {
		return ""
	}
	groups = slices.Compact(slices.Sorted(slices.Values(groups)))
	return fmt.Sprintf("a restart or stop of members of group %s waits until %s; %s",
		strings.Join(groups, ", "), a.hold.Until, render.MemberRestartCost(a.backend, groups))
}
