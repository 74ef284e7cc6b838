// Package children makes, repairs and removes the objects that a backend owns. It writes only when
// something differs, and never touches an object that the backend does not own.
package children

import (
	"errors"
	"fmt"

	"go.uber.org/fx"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/kubernetes"

	"github.com/kvcache-operator/kvcache-operator/controllers/internal/diagnose"
	"github.com/kvcache-operator/kvcache-operator/crds/client/clientset"
	typed "github.com/kvcache-operator/kvcache-operator/crds/client/clientset/typed/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/informers"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// Module provides Children.
var Module = fx.Module("children", fx.Provide(
	func(kube kubernetes.Interface, client clientset.Interface, caches *informers.Caches, config base.Config) *Children {
		c := New(kube, caches, config)
		c.backends = client.KVCacheV1alpha1().KVCacheBackends()
		return c
	}))

// Children has one Kind for each kind of child.
type Children struct {
	Deployments     *Kind[*appsv1.Deployment]
	DaemonSets      *Kind[*appsv1.DaemonSet]
	Pods            *Kind[*corev1.Pod]
	Services        *Kind[*corev1.Service]
	ConfigMaps      *Kind[*corev1.ConfigMap]
	ServiceAccounts *Kind[*corev1.ServiceAccount]
	Roles           *Kind[*rbacv1.Role]
	RoleBindings    *Kind[*rbacv1.RoleBinding]
	NetworkPolicies *Kind[*networkingv1.NetworkPolicy]
	// Records are made with Create, and cannot be changed.
	Records *Kind[*appsv1.ControllerRevision]
	// Leases are made with Create and never applied: their spec belongs to the election.
	Leases *Kind[*coordinationv1.Lease]

	// backends is nil outside Module, and a cached backend is then taken at its word.
	backends typed.KVCacheBackendInterface
}

// New joins each kind's client to its cache.
func New(kube kubernetes.Interface, caches *informers.Caches, config base.Config) *Children {
	ns, apps, core, rbac := config.StoreNamespace, kube.AppsV1(), kube.CoreV1(), kube.RbacV1()
	return &Children{
		Deployments:     newKind(appsv1.SchemeGroupVersion.WithKind("Deployment"), apps.Deployments(ns), caches.Deployments),
		DaemonSets:      newKind(appsv1.SchemeGroupVersion.WithKind("DaemonSet"), apps.DaemonSets(ns), caches.DaemonSets),
		Pods:            newKind(corev1.SchemeGroupVersion.WithKind("Pod"), core.Pods(ns), caches.Pods),
		Services:        newKind(corev1.SchemeGroupVersion.WithKind("Service"), core.Services(ns), caches.Services),
		ConfigMaps:      newKind(corev1.SchemeGroupVersion.WithKind("ConfigMap"), core.ConfigMaps(ns), caches.ConfigMaps),
		ServiceAccounts: newKind(corev1.SchemeGroupVersion.WithKind("ServiceAccount"), core.ServiceAccounts(ns), caches.ServiceAccounts),
		Roles:           newKind(rbacv1.SchemeGroupVersion.WithKind("Role"), rbac.Roles(ns), caches.Roles),
		RoleBindings:    newKind(rbacv1.SchemeGroupVersion.WithKind("RoleBinding"), rbac.RoleBindings(ns), caches.RoleBindings),
		NetworkPolicies: newKind(networkingv1.SchemeGroupVersion.WithKind("NetworkPolicy"), kube.NetworkingV1().NetworkPolicies(ns), caches.NetworkPolicies),
		Records:         newKind(appsv1.SchemeGroupVersion.WithKind("ControllerRevision"), apps.ControllerRevisions(ns), caches.Records),
		Leases:          newKind(coordinationv1.SchemeGroupVersion.WithKind("Lease"), kube.CoordinationV1().Leases(ns), caches.Leases),
	}
}

// Reasons for a condition that a child's fault has made False.
const (
	ReasonForeignObject = "ForeignObject"
	ReasonChildRefused  = "ChildRefused"
)

// ForeignError says that a child's name is taken by an object that the backend does not own.
type ForeignError struct{ Kind, Namespace, Name string }

func (e *ForeignError) Error() string {
	return fmt.Sprintf("%s %s/%s exists and does not belong to this backend; delete it, or give the backend another name",
		e.Kind, e.Namespace, e.Name)
}

// PodRefusedError says that the API server would refuse the Pods that an edit asks for.
type PodRefusedError struct {
	// Whose names the leader or a group.
	Whose string
	Cause error
}

func (e *PodRefusedError) Error() string {
	return fmt.Sprintf("the edit waits and nothing was stopped for it, as the new Pods of %s would be refused: %s", e.Whose, diagnose.Refusal(e.Cause.Error()))
}

// Fault returns the condition reason for an error that will not pass by itself, or "" for any other.
func Fault(err error) string {
	if _, foreign := errors.AsType[*ForeignError](err); foreign {
		return ReasonForeignObject
	}
	if _, refused := errors.AsType[*PodRefusedError](err); refused {
		return diagnose.ReasonPodRefused
	}
	if apierrors.IsInvalid(err) || apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) {
		return ReasonChildRefused
	}
	return ""
}
