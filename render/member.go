package render

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// Members returns the members' account, their right to the Lease if they need one, and a DaemonSet
// for each group. An external backend has none of these.
func Members(cfg Config, backend *v1alpha1.KVCacheBackend) []Object {
	if backend.Managed() == nil {
		return nil
	}
	objects := []Object{MemberAccount(cfg, backend)}
	if MembersReadLease(backend) {
		objects = append(objects, MemberRBAC(cfg, backend)...)
	}
	for _, set := range MemberDaemonSets(cfg, backend) {
		objects = append(objects, set)
	}
	return objects
}

// MemberRBAC returns the Role and RoleBinding of members that read the Lease.
func MemberRBAC(cfg Config, backend *v1alpha1.KVCacheBackend) []Object {
	return []Object{MemberRole(cfg, backend), MemberRoleBinding(cfg, backend)}
}

// MembersReadLease reports whether members find the leader through its Lease.
func MembersReadLease(backend *v1alpha1.KVCacheBackend) bool {
	return backend.Leader().Addressing() == v1alpha1.AddressingLease
}

// MemberDaemonSets returns a DaemonSet for each group, in the spec's order, at the latest template
// revision. They update on delete, because only the operator can tell when a replacement has mounted.
func MemberDaemonSets(cfg Config, backend *v1alpha1.KVCacheBackend) []*appsv1.DaemonSet {
	return KeepMemberDaemonSets(cfg, backend, nil)
}

// KeepMemberDaemonSets is MemberDaemonSets for a backend that may be running. inUse holds the Revision of
// each of its DaemonSets and member Pods. A group keeps an earlier template revision if the spec still
// renders to one of those, so neither an upgrade nor the undoing of an edit restarts a member.
func KeepMemberDaemonSets(cfg Config, backend *v1alpha1.KVCacheBackend, inUse map[Revision]bool) []*appsv1.DaemonSet {
	backend = backend.Defaulted()
	var sets []*appsv1.DaemonSet
	for _, group := range backend.Groups() {
		meta := cfg.Meta(backend, MemberName(backend.Name, group.Name), ComponentMember)
		meta.Labels[v1alpha1.LabelGroup] = group.Name
		selector := Selector(backend.Name, ComponentMember)
		selector[v1alpha1.LabelGroup] = group.Name
		template, revision := keptMemberTemplate(cfg, backend, &group, inUse)
		recordTemplateRevision(&meta, revision)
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

// MemberAccount returns the account that all of a backend's members run as.
func MemberAccount(cfg Config, backend *v1alpha1.KVCacheBackend) *corev1.ServiceAccount {
	return &corev1.ServiceAccount{
		ObjectMeta:                   cfg.Meta(backend, MemberAccountName(backend.Name), ComponentMember),
		AutomountServiceAccountToken: new(false),
	}
}

// MemberRole returns the right to read the backend's own Lease.
func MemberRole(cfg Config, backend *v1alpha1.KVCacheBackend) *rbacv1.Role {
	return &rbacv1.Role{
		ObjectMeta: cfg.Meta(backend, MemberAccountName(backend.Name), ComponentMember),
		Rules: []rbacv1.PolicyRule{{
			APIGroups:     []string{"coordination.k8s.io"},
			Resources:     []string{"leases"},
			ResourceNames: []string{LeaderName(backend.Name)},
			Verbs:         []string{"get"},
		}},
	}
}

// MemberRoleBinding gives MemberRole to MemberAccount.
func MemberRoleBinding(cfg Config, backend *v1alpha1.KVCacheBackend) *rbacv1.RoleBinding {
	name := MemberAccountName(backend.Name)
	return &rbacv1.RoleBinding{
		ObjectMeta: cfg.Meta(backend, name, ComponentMember),
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Name: name, Namespace: cfg.StoreNamespace}},
	}
}
