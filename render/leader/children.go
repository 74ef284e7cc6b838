// Package leader renders the Deployment of a backend's masters, and what they need around them.
package leader

import (
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// Children returns a settled leader's children in the order in which they are made. An external backend has none.
func Children(cfg base.Config, backend *v1alpha1.KVCacheBackend) []base.Object {
	if backend.Managed() == nil {
		return nil
	}
	var objects []base.Object
	if backend.Leader().Mode().Elected {
		objects = append([]base.Object{Lease(cfg, backend)}, RBAC(cfg, backend)...)
	}
	return append(objects, Service(cfg, backend), Deployment(cfg, backend, InputsOf(cfg, backend).Render(cfg, backend.Name)))
}

// RBAC returns the ServiceAccount, Role and RoleBinding of an elected leader, in the order in which they are made.
func RBAC(cfg base.Config, backend *v1alpha1.KVCacheBackend) []base.Object {
	return []base.Object{Account(cfg, backend), Role(cfg, backend), RoleBinding(cfg, backend)}
}

func objectMeta(cfg base.Config, backend *v1alpha1.KVCacheBackend) metav1.ObjectMeta {
	return cfg.Meta(backend, base.LeaderName(backend.Name), base.ComponentLeader)
}

// Service leads to the serving leader, since no other replica is Ready.
func Service(cfg base.Config, backend *v1alpha1.KVCacheBackend) *corev1.Service {
	service := &corev1.Service{
		ObjectMeta: objectMeta(cfg, backend),
		Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeClusterIP, Selector: base.Selector(backend.Name, base.ComponentLeader)},
	}
	for _, port := range ports() {
		service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{
			Name: port.Name, Protocol: port.Protocol, Port: port.ContainerPort, TargetPort: intstr.FromInt32(port.ContainerPort),
		})
	}
	return service
}

// Lease returns the Lease with no holder. Its spec belongs to the replicas, so it is created and never applied.
func Lease(cfg base.Config, backend *v1alpha1.KVCacheBackend) *coordinationv1.Lease {
	return &coordinationv1.Lease{ObjectMeta: objectMeta(cfg, backend)}
}

// Account is the identity under which replicas campaign.
func Account(cfg base.Config, backend *v1alpha1.KVCacheBackend) *corev1.ServiceAccount {
	return &corev1.ServiceAccount{ObjectMeta: objectMeta(cfg, backend)}
}

// Role lets replicas hold their own Lease, and make it again if it is deleted. RBAC cannot limit create by name.
func Role(cfg base.Config, backend *v1alpha1.KVCacheBackend) *rbacv1.Role {
	groups, leases := []string{coordinationv1.GroupName}, []string{"leases"}
	return &rbacv1.Role{
		ObjectMeta: objectMeta(cfg, backend),
		Rules: []rbacv1.PolicyRule{
			{APIGroups: groups, Resources: leases, ResourceNames: []string{base.LeaderName(backend.Name)}, Verbs: []string{"get", "update"}},
			{APIGroups: groups, Resources: leases, Verbs: []string{"create"}},
		},
	}
}

// RoleBinding gives Role to Account.
func RoleBinding(cfg base.Config, backend *v1alpha1.KVCacheBackend) *rbacv1.RoleBinding {
	name := base.LeaderName(backend.Name)
	return &rbacv1.RoleBinding{
		ObjectMeta: objectMeta(cfg, backend),
		RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: cfg.StoreNamespace, Name: name}},
	}
}

// Deployment returns the Deployment as it is between rollouts. It shares the record's template. An unelected leader gets one
// replica whatever the spec says, because admission may have been bypassed.
func Deployment(cfg base.Config, backend *v1alpha1.KVCacheBackend, record *Record) *appsv1.Deployment {
	const noDeadline, oldTemplatesKept = 1<<31 - 1, 2
	deployment := &appsv1.Deployment{
		ObjectMeta: objectMeta(cfg, backend),
		Spec: appsv1.DeploymentSpec{
			Replicas: new(int32(1)),
			Strategy: appsv1.DeploymentStrategy{Type: appsv1.RecreateDeploymentStrategyType},
			Selector: &metav1.LabelSelector{MatchLabels: base.Selector(backend.Name, base.ComponentLeader)},
			Template: record.Template,
			// One Ready Pod is the healthy state, which the Deployment controller would call a stall.
			ProgressDeadlineSeconds: new(int32(noDeadline)),
			RevisionHistoryLimit:    new(int32(oldTemplatesKept)),
		},
	}
	parseStamp(record.Stamp).annotate(&deployment.ObjectMeta)
	record.Annotate(&deployment.ObjectMeta)
	if replicas := backend.Leader().ReplicaCount(); record.Inputs.Leader.Mode().Elected {
		deployment.Spec.Replicas, deployment.Spec.Strategy = &replicas, RollingUpdate(replicas-1)
	}
	return deployment
}

// RollingUpdate returns an elected leader's strategy. With maxUnavailable one below the replica
// count, a rollout replaces the standbys and stops short of the serving Pod.
func RollingUpdate(maxUnavailable int32) appsv1.DeploymentStrategy {
	return appsv1.DeploymentStrategy{
		Type: appsv1.RollingUpdateDeploymentStrategyType,
		RollingUpdate: &appsv1.RollingUpdateDeployment{
			MaxSurge:       new(intstr.FromInt32(1)),
			MaxUnavailable: new(intstr.FromInt32(maxUnavailable)),
		},
	}
}
