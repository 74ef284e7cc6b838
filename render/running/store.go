// Package running says what a store runs, which differs from its spec while an edit is held, refused or
// under way. Admission, injection, the ledger, the policies and status all ask here. In the middle of a
// rollout, each answer is on the safe side of both old and new.
package running

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	leaderrender "github.com/kvcache-operator/kvcache-operator/render/leader"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

// Objects are those that carry one backend's name. Any may be missing.
type Objects struct {
	// Revisions have been through Decode.
	Revisions   []*appsv1.ControllerRevision
	Deployment  *appsv1.Deployment
	ReplicaSets []*appsv1.ReplicaSet
	DaemonSets  []*appsv1.DaemonSet
	Pods        []*corev1.Pod
	Lease       *coordinationv1.Lease
}

// Store is what one backend runs. Its zero value is a store that has yet to start, or an external one.
type Store struct {
	Leader
	Groups []Group
}

// Of joins a backend's objects to their records.
func Of(backend *v1alpha1.KVCacheBackend, o Objects) Store {
	if backend.Managed() == nil {
		return Store{}
	}
	return Store{Leader: LeaderOf(backend, o), Groups: groupsOf(backend, o)}
}

// Group returns the group of that name, which is empty if nothing of it exists.
func (s Store) Group(name string) Group {
	if i := slices.IndexFunc(s.Groups, func(g Group) bool { return g.Name == name }); i >= 0 {
		return s.Groups[i]
	}
	return Group{Name: name}
}

// AnyMember reports whether some member has a setting.
func (s Store) AnyMember(has func(*memberrender.Inputs) bool) bool {
	return slices.ContainsFunc(s.Groups, func(g Group) bool {
		return slices.ContainsFunc(g.Records, func(record *memberrender.Record) bool { return has(&record.Inputs) })
	})
}

// HasDisks reports whether keys may be on disk. Before anything runs, it goes by the spec.
func (s Store) HasDisks(backend *v1alpha1.KVCacheBackend) bool {
	if len(s.Records) == 0 && backend.HasDiskTier() {
		return true
	}
	return s.Any(func(in *leaderrender.Inputs) bool { return in.DiskWrites != "" }) || len(s.Directories()) > 0
}

// DisksWereEmpty reports whether every member with a disk tier has started, and found its directory empty.
func (s Store) DisksWereEmpty() bool {
	empty := func(c corev1.ContainerStatus) bool {
		return c.Name == memberrender.DiskCheckContainer && c.State.Terminated != nil && strings.TrimSpace(c.State.Terminated.Message) == memberrender.DiskEmpty
	}
	checked := 0
	for _, g := range s.Groups {
		if g.Current != nil && g.Current.Inputs.Group.Disk() == nil {
			continue
		}
		if g.Set == nil || len(g.Pods) < int(g.Set.Status.DesiredNumberScheduled) ||
			slices.ContainsFunc(g.Pods, func(pod *corev1.Pod) bool { return !slices.ContainsFunc(pod.Status.InitContainerStatuses, empty) }) {
			return false
		}
		checked += len(g.Pods)
	}
	return checked > 0
}

// Directories returns the node directories that members use, or would on a new node.
func (s Store) Directories() []string {
	var paths []string
	for _, g := range s.Groups {
		if g.Current != nil {
			paths = append(paths, memberrender.Directory(&g.Current.Template.Spec))
		}
		for _, pod := range g.Pods {
			paths = append(paths, memberrender.Directory(&pod.Spec))
		}
		paths = slices.Compact(slices.DeleteFunc(paths, func(path string) bool { return path == "" }))
	}
	return paths
}

// Protocols returns the store's names for the members' transports, sorted and each once. Before the first member, it goes by the spec.
func (s Store) Protocols(backend *v1alpha1.KVCacheBackend) []string {
	var names []string
	for _, g := range s.Groups {
		for _, pod := range g.Pods {
			if record := cmp.Or(g.RecordOf(pod), g.Current); record != nil && !slices.Contains(names, record.Inputs.Protocol()) {
				names = append(names, record.Inputs.Protocol())
			}
		}
		if len(g.Pods) == 0 && g.Current != nil {
			names = append(names, g.Current.Inputs.Protocol())
		}
	}
	if len(names) == 0 {
		return base.Protocols(backend)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// IPv6 reports whether clients reach the store over IPv6.
func (s Store) IPv6(backend *v1alpha1.KVCacheBackend) bool {
	if record := cmp.Or(s.Serving, s.Current); record != nil {
		return record.Inputs.IPv6
	}
	return backend.Spec.IPFamily == v1alpha1.IPv6
}

// UsesDisk is true of a member Pod that has a disk tier, and of a leader Pod that accepts one. It needs the Pod's whole spec.
func UsesDisk(pod *corev1.Pod) bool {
	return memberrender.Directory(&pod.Spec) != "" || leaderrender.Inputs{}.Recover(&corev1.PodTemplateSpec{Spec: pod.Spec}).DiskWrites != ""
}

// Leaders returns the settings that the spec asks for, and those of each leader that runs.
func (s Store) Leaders(backend *v1alpha1.KVCacheBackend) []*v1alpha1.Leader {
	var all []*v1alpha1.Leader
	if wanted := backend.Leader(); wanted != nil {
		all = append(all, wanted)
	}
	for _, record := range s.Records {
		all = append(all, &record.Inputs.Leader)
	}
	return all
}
