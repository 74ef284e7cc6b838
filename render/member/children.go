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

// DaemonSets returns what a new backend gets for each group, in the spec's order.
func DaemonSets(cfg base.Config, backend *v1alpha1.KVCacheBackend) []*appsv1.DaemonSet {
	backend = backend.Defaulted()
	var sets []*appsv1.DaemonSet
	for _, group := range backend.Groups() {
		sets = append(sets, DaemonSet(cfg, backend, &group, InputsOf(cfg, backend, &group).Render(cfg, backend.Name)))
	}
	return sets
}

// DaemonSet runs a record's template, which it shares, on a group's nodes. It updates on delete, because only
// the operator can tell when a replacement has mounted.
func DaemonSet(cfg base.Config, backend *v1alpha1.KVCacheBackend, group *v1alpha1.MemberGroup, record *Record) *appsv1.DaemonSet {
	set := &appsv1.DaemonSet{
		ObjectMeta: cfg.Meta(backend, base.MemberName(backend.Name, group.Name), base.ComponentMember),
		Spec: appsv1.DaemonSetSpec{
			Selector:       &metav1.LabelSelector{MatchLabels: Selector(backend.Name, group.Name)},
			UpdateStrategy: appsv1.DaemonSetUpdateStrategy{Type: appsv1.OnDeleteDaemonSetStrategyType},
			Template:       record.Template,
		},
	}
	set.Labels[v1alpha1.LabelGroup] = group.Name
	record.Annotate(&set.ObjectMeta)
	pod := &set.Spec.Template.Spec
	pod.NodeSelector, pod.Tolerations, pod.Affinity = group.NodeSelector, group.Tolerations, group.Affinity
	return set
}

// Selector returns the labels that select one group's Pods.
func Selector(backend, group string) map[string]string {
	selector := base.Selector(backend, base.ComponentMember)
	selector[v1alpha1.LabelGroup] = group
	return selector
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
