package rules

import (
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

// systemDirectory matches the trees in which no disk tier belongs, and the directories under which one may lie.
var systemDirectory = regexp.MustCompile(`^/((bin|boot|etc|lib|lib64|proc|sbin|sys|usr/(bin|lib|lib64|sbin|share))(/.*)?|` +
	`dev|home|root|run|usr|usr/local|var|var/(lib|log|run)|var/lib/(containerd|docker|etcd|kubelet))?$`)

// checkPaths keeps a group's paths absolute and apart, both on the node and in the container.
func checkPaths(r *Result, at *field.Path, group *v1alpha1.MemberGroup) {
	var onNode []string
	inContainer := memberrender.MountPaths()
	if disk := group.Disk(); disk != nil {
		if at := diskPath(at).Child("path"); !climbs(disk.Path) && systemDirectory.MatchString(path.Clean(disk.Path)) {
			r.refuse(field.Invalid(at, disk.Path, "is a system directory, and the disk tier fills its directory; give it one of its own, such as /mnt/kvcache"))
		} else if claim(r, at, disk.Path, &onNode, "on the node") && strings.TrimSpace(disk.Path) != disk.Path {
			r.warn(at, "%q ends in a space, which is part of the directory's name", disk.Path)
		}
	}
	for i, host := range group.HostPaths {
		at := at.Child("hostPaths").Index(i)
		if claim(r, at.Child("path"), host.Path, &onNode, "on the node") || host.MountPath != "" {
			claim(r, at.Child("mountPath"), cmp.Or(host.MountPath, host.Path), &inContainer, "in the member's container")
		}
	}
}

// claim adds a path to those taken, or refuses it and returns false.
func claim(r *Result, at *field.Path, name string, taken *[]string, where string) bool {
	clash := slices.IndexFunc(*taken, func(other string) bool { return memberrender.Overlap(name, other) })
	switch {
	case !path.IsAbs(name) || climbs(name):
		r.refuse(field.Invalid(at, name, `must be an absolute path without ".."`))
	case strings.ContainsFunc(name, unicode.IsControl):
		r.refuse(field.Invalid(at, name, "must not contain a line break or another control character"))
	case clash >= 0:
		r.refuse(field.Invalid(at, name, fmt.Sprintf("overlaps %s %s; choose a path outside it", (*taken)[clash], where)))
	default:
		*taken = append(*taken, name)
		return true
	}
	return false
}

func climbs(name string) bool { return slices.Contains(strings.Split(name, "/"), "..") }

// checkDisksApart keeps two members from ever writing to one directory.
func (rules Rules) checkDisksApart(r *Result, backend *v1alpha1.KVCacheBackend) {
	if !backend.HasDiskTier() {
		return
	}
	others := slices.SortedFunc(slices.Values(rules.View.AllBackends()), func(a, b *v1alpha1.KVCacheBackend) int {
		return cmp.Compare(a.Name, b.Name)
	})
	for i, group := range backend.Groups() {
		if group.Disk() == nil || path.Clean(group.Disk().Path) == "/" {
			continue
		}
		refuse := func(user, theirs string) {
			r.refuse(field.Invalid(diskPath(membersPath.Index(i)).Child("path"), group.Disk().Path,
				fmt.Sprintf("overlaps %s, the disk of %s; give each its own directory", theirs, user)))
		}
		for _, sibling := range backend.Groups() {
			if sibling.Name < group.Name && shareDisk(group, sibling) && memberrender.MayShareNode(group.NodeSelector, sibling.NodeSelector) {
				refuse("group "+sibling.Name+", which may select the same nodes", sibling.Disk().Path)
			}
		}
		for _, other := range others {
			if other.Name == backend.Name {
				continue
			}
			paths := rules.directoriesOf(other)
			if j := slices.IndexFunc(paths, func(theirs string) bool { return memberrender.Overlap(group.Disk().Path, theirs) }); j >= 0 {
				refuse("backend "+other.Name, paths[j])
			}
		}
	}
}

func shareDisk(a, b v1alpha1.MemberGroup) bool {
	return a.Disk() != nil && b.Disk() != nil && memberrender.Overlap(a.Disk().Path, b.Disk().Path)
}

// directoriesOf returns those in a backend's spec, and those that its members still use.
func (rules Rules) directoriesOf(backend *v1alpha1.KVCacheBackend) (paths []string) {
	for _, group := range backend.Groups() {
		if disk := group.Disk(); disk != nil {
			paths = append(paths, disk.Path)
		}
	}
	if rules.Running != nil {
		paths = append(paths, rules.Running.Store(backend).Directories()...)
	}
	return paths
}

// warnOfPodSecurity names the groups whose Pods the store namespace's level would refuse.
func (rules Rules) warnOfPodSecurity(r *Result, backend *v1alpha1.KVCacheBackend) {
	for i, group := range backend.Groups() {
		usesNode := group.Disk() != nil || len(group.HostPaths) > 0 || memberrender.OnHostNetwork(backend.TransportOf(&group).Protocol)
		if !usesNode || rules.Namespaces == nil {
			continue
		}
		labels, _ := rules.Namespaces.NamespaceLabels(rules.Config.StoreNamespace)
		if level := labels["pod-security.kubernetes.io/enforce"]; level != "" && level != "privileged" {
			r.warn(membersPath.Index(i), "Pod Security level %s refuses a disk tier, hostPaths and fabrics, so this waits for the chart's store.podSecurity=privileged", level)
		}
	}
}
