package membership

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/diagnose"
	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
	"github.com/kvcache-operator/kvcache-operator/render/running"
)

// Two members on one directory overwrite each other's files, and then serve one key's bytes for another. So a
// DaemonSet gets a directory only once nothing else has it on the same nodes. The members lock it as well.

const (
	reasonDiskInUse = "DiskInUse"
	// lostPodTimeout is how long past its grace period a Pod keeps its directory. Only a silent node takes longer.
	lostPodTimeout = 20 * time.Second
	// directoryRetry notices that another backend's members have gone.
	directoryRetry = 2 * time.Second
)

// occupant is a DaemonSet or a Pod, of any backend, that may write to a directory.
type occupant struct {
	object metav1.Object
	pod    *corev1.PodSpec
}

func clash(a, b *corev1.PodSpec) bool {
	pathA, pathB := memberrender.Directory(a), memberrender.Directory(b)
	return pathA != "" && pathB != "" && memberrender.Overlap(pathA, pathB) && memberrender.MayShareNode(a.NodeSelector, b.NodeSelector)
}

// occupants leaves out the Pods that their DaemonSet stands for, since their own nodeSelector may be an earlier, wider one.
func occupants(daemonSets []*appsv1.DaemonSet, pods []*corev1.Pod, now time.Time) []occupant {
	var all []occupant
	settled := map[types.UID]string{}
	for _, set := range daemonSets {
		all = append(all, occupant{set, &set.Spec.Template.Spec})
		if set.Status.ObservedGeneration >= set.Generation && set.Status.NumberMisscheduled == 0 {
			settled[set.UID] = memberrender.Directory(&set.Spec.Template.Spec)
		}
	}
	for _, pod := range pods {
		directory, owner, deleted := memberrender.Directory(&pod.Spec), metav1.GetControllerOfNoCopy(pod), pod.DeletionTimestamp
		gone := base.PodFinished(pod) || deleted != nil && now.After(deleted.Add(lostPodTimeout))
		if directory != "" && !gone && (deleted != nil || owner == nil || settled[owner.UID] != directory) {
			all = append(all, occupant{pod, &pod.Spec})
		}
	}
	return all
}

// claimsDirectory reports whether the group's new DaemonSet may use a directory where its live one does not.
func (p *planned) claimsDirectory() bool {
	if p.set == nil || memberrender.Directory(&p.set.Spec.Template.Spec) == "" {
		return false
	}
	if p.running.Set == nil {
		return true
	}
	wanted, live := &p.set.Spec.Template.Spec, &p.running.Set.Spec.Template.Spec
	return memberrender.Directory(wanted) != memberrender.Directory(live) || !labels.SelectorFromSet(live.NodeSelector).Matches(labels.Set(wanted.NodeSelector))
}

// manages reports whether an occupant is the group's DaemonSet, or a Pod that this replaces or will adopt.
func (p *planned) manages(o occupant) bool {
	if o.object.GetName() == p.set.Name {
		return true
	}
	owner := metav1.GetControllerOfNoCopy(o.object)
	if owner == nil {
		return labels.SelectorFromSet(p.set.Spec.Selector.MatchLabels).Matches(labels.Set(o.object.GetLabels()))
	}
	return p.running.Set != nil && owner.UID == p.running.Set.UID
}

// awaitDirectories blocks each group whose directory is taken, and reports whether there is one.
func (p plan) awaitDirectories(backend string, all func() []occupant) (waits bool) {
	for _, g := range p.groups {
		if !g.claimsDirectory() {
			continue
		}
		wanted := &g.set.Spec.Template.Spec
		for _, o := range all() {
			if clash(wanted, o.pod) && !g.manages(o) {
				g.blocked, waits = p.directoryTaken(backend, g, o), true
				g.stay()
				break
			}
		}
	}
	return waits
}

func (p plan) directoryTaken(backend string, g *planned, o occupant) diagnose.Problem {
	other, group := informers.BackendOf(o.object), o.object.GetLabels()[v1alpha1.LabelGroup]
	message := fmt.Sprintf("group %s waits for directory %q, which group %s of backend %s uses", g.spec.Name, memberrender.Directory(&g.set.Spec.Template.Spec), group, other)
	stuck := slices.ContainsFunc(p.groups, func(sibling *planned) bool { return sibling.spec.Name == group && sibling.blocked.Reason != "" })
	if other == backend && !stuck {
		return diagnose.Problem{Reason: v1alpha1.ReasonRollingOut, Message: message + " until its members have stopped"}
	}
	return diagnose.Problem{Reason: reasonDiskInUse, Message: message + "; take it from that group first, or choose another"}
}

// sharesDirectory reports whether a group runs on one directory with another of the backend. No hold keeps it so.
func (pl planner) sharesDirectory(g running.Group) bool {
	return slices.ContainsFunc(pl.store.Groups, func(other running.Group) bool {
		return other.Name != g.Name && other.Set != nil && clash(&g.Set.Spec.Template.Spec, &other.Set.Spec.Template.Spec)
	})
}
