// Package member renders the DaemonSets of a backend's groups, and what they need around them.
package member

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// Children returns the members' account, their right to the Lease if they need one, and a DaemonSet
// for each group. An external backend has none of these.
func Children(cfg base.Config, backend *v1alpha1.KVCacheBackend) []base.Object {
	if backend.Managed() == nil {
		return nil
	}
	objects := []base.Object{Account(cfg, backend)}
	if ReadsLease(backend) {
		objects = append(objects, RBAC(cfg, backend)...)
	}
	for _, set := range DaemonSets(cfg, backend) {
		objects = append(objects, set)
	}
	return objects
}

// RBAC returns the Role and RoleBinding of members that read the Lease.
func RBAC(cfg base.Config, backend *v1alpha1.KVCacheBackend) []base.Object {
	return []base.Object{Role(cfg, backend), RoleBinding(cfg, backend)}
}

// ReadsLease reports whether members find the leader through its Lease.
func ReadsLease(backend *v1alpha1.KVCacheBackend) bool {
	return backend.Leader().Addressing() == v1alpha1.AddressingLease
}

// DaemonSets returns a DaemonSet for each group, in the spec's order, at the latest template
// revision. They update on delete, because only the operator can tell when a replacement has mounted.
func DaemonSets(cfg base.Config, backend *v1alpha1.KVCacheBackend) []*appsv1.DaemonSet {
	return KeepDaemonSets(cfg, backend, nil)
}

// KeepDaemonSets is DaemonSets for a backend that may be running. inUse holds the Revision of
// each of its DaemonSets and member Pods. A group keeps an earlier template revision if the spec still
// renders to one of those, so neither an upgrade nor the undoing of an edit restarts a member.
func KeepDaemonSets(cfg base.Config, backend *v1alpha1.KVCacheBackend, inUse map[Revision]bool) []*appsv1.DaemonSet {
	backend = backend.Defaulted()
	var sets []*appsv1.DaemonSet
	for _, group := range backend.Groups() {
		meta := cfg.Meta(backend, base.MemberName(backend.Name, group.Name), base.ComponentMember)
		meta.Labels[v1alpha1.LabelGroup] = group.Name
		selector := base.Selector(backend.Name, base.ComponentMember)
		selector[v1alpha1.LabelGroup] = group.Name
		template, revision := keptMemberTemplate(cfg, backend, &group, inUse)
		base.RecordTemplateRevision(&meta, revision)
		sets = append(sets, &appsv1.DaemonSet{
			ObjectMeta: meta,
			Spec: appsv1.DaemonSetSpec{
				Selector:       &metav1.LabelSelector{MatchLabels: selector},
				UpdateStrategy: appsv1.DaemonSetUpdateStrategy{Type: appsv1.OnDeleteDaemonSetStrategyType},
				Template:       template,
			},
		})
	}
	return sets
}

// Account returns the account that all of a backend's members run as.
func Account(cfg base.Config, backend *v1alpha1.KVCacheBackend) *corev1.ServiceAccount {
	return &corev1.ServiceAccount{
		ObjectMeta:                   cfg.Meta(backend, base.MemberAccountName(backend.Name), base.ComponentMember),
		AutomountServiceAccountToken: new(false),
	}
}

// Role returns the right to read the backend's own Lease.
func Role(cfg base.Config, backend *v1alpha1.KVCacheBackend) *rbacv1.Role {
	return &rbacv1.Role{
		ObjectMeta: cfg.Meta(backend, base.MemberAccountName(backend.Name), base.ComponentMember),
		Rules: []rbacv1.PolicyRule{{
			APIGroups:     []string{"coordination.k8s.io"},
			Resources:     []string{"leases"},
			ResourceNames: []string{base.LeaderName(backend.Name)},
			Verbs:         []string{"get"},
		}},
	}
}

// RoleBinding gives Role to Account.
func RoleBinding(cfg base.Config, backend *v1alpha1.KVCacheBackend) *rbacv1.RoleBinding {
	name := base.MemberAccountName(backend.Name)
	return &rbacv1.RoleBinding{
		ObjectMeta: cfg.Meta(backend, name, base.ComponentMember),
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: name, Namespace: cfg.StoreNamespace}},
	}
}
