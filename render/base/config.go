// Package base has the names and settings that all of a backend's children share.
package base

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// Object is a typed Kubernetes object.
type Object interface {
	metav1.Object
	runtime.Object
}

// Config is what rendering needs to know about the operator's installation.
type Config struct {
	// StoreNamespace holds every child.
	StoreNamespace string
	// OperatorNamespace holds the operator's own Pods.
	OperatorNamespace string
	// DefaultStoreImage serves backends that name no image.
	DefaultStoreImage string
	// SupervisorImage holds /kvcache-supervisor and /kvcache-etcd.
	SupervisorImage string
	// SupervisorPullSecrets name Secrets in the store namespace that can pull SupervisorImage.
	SupervisorPullSecrets []string
	// MonitoringNamespaces may reach a leader's admin port.
	MonitoringNamespaces []string
	// ClusterDomain ends Service addresses. Empty, they end in ".svc" and rely on the search path.
	ClusterDomain string
	// PlatformAssignsUser leaves the user and group ids out of store Pods, for the cluster's admission to fill in.
	PlatformAssignsUser bool
}

// DefaultConfig describes an installation that sets no flag.
func DefaultConfig() Config {
	return Config{
		StoreNamespace:    "kvcache-store",
		OperatorNamespace: "kvcache-system",
		DefaultStoreImage: v1alpha1.DefaultStoreImage,
		SupervisorImage:   "kvcache-operator:dev",
	}
}

// LeaderImage returns the image of a backend's leader.
func (c Config) LeaderImage(backend *v1alpha1.KVCacheBackend) string {
	if leader := backend.Leader(); leader != nil && leader.Image != "" {
		return leader.Image
	}
	return c.Image(backend)
}

// Image returns the image of the parts of a backend that name none.
func (c Config) Image(backend *v1alpha1.KVCacheBackend) string {
	return cmp.Or(backend.Spec.Image, c.DefaultStoreImage)
}

// Meta returns the metadata of one of a backend's children.
func (c Config) Meta(backend *v1alpha1.KVCacheBackend, name string, component Component) metav1.ObjectMeta {
	meta := metav1.ObjectMeta{
		Name:        name,
		Namespace:   c.StoreNamespace,
		Labels:      Labels(backend.Name, component),
		Annotations: map[string]string{v1alpha1.AnnotationBackend: backend.Name},
	}
	// A backend read from a file has no UID, and a reference without one is invalid.
	if backend.UID != "" {
		meta.OwnerReferences = []metav1.OwnerReference{{
			APIVersion: v1alpha1.SchemeGroupVersion.String(),
			Kind:       v1alpha1.KindBackend,
			Name:       backend.Name,
			UID:        backend.UID,
			Controller: new(true),
		}}
	}
	return meta
}

// Endpoints returns the addresses at which a backend's serving leader answers.
func (c Config) Endpoints(backend *v1alpha1.KVCacheBackend) []v1alpha1.Endpoint {
	if external := backend.Spec.Connection.External; external != nil {
		return external.Endpoints
	}
	host := LeaderName(backend.Name) + "." + c.StoreNamespace + ".svc"
	if c.ClusterDomain != "" {
		host += "." + c.ClusterDomain
	}
	return []v1alpha1.Endpoint{
		{Name: v1alpha1.EndpointClient, Address: HostPort(host, RPCPort)},
		{Name: v1alpha1.EndpointAdmin, Address: HostPort(host, AdminPort)},
	}
}

// ClientEndpoint returns the address that members and engines dial.
func (c Config) ClientEndpoint(backend *v1alpha1.KVCacheBackend) string {
	return v1alpha1.Address(c.Endpoints(backend), v1alpha1.EndpointClient)
}

// FieldEnv returns a variable that the kubelet fills from a field of the Pod, such as status.podIP.
func FieldEnv(name, fieldPath string) corev1.EnvVar {
	return corev1.EnvVar{Name: name, ValueFrom: &corev1.EnvVarSource{
		FieldRef: &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: fieldPath},
	}}
}
