package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupName is the API group, and the prefix of every label, annotation and finalizer.
const GroupName = "kvcache-operator.io"

// The kinds of this API.
const (
	KindBackend = "KVCacheBackend"
	KindPool    = "KVCachePool"
	KindBinding = "KVCachePoolBinding"
)

// The resources that serve the kinds.
const (
	ResourceBackends = "kvcachebackends"
	ResourcePools    = "kvcachepools"
	ResourceBindings = "kvcachepoolbindings"
)

// SchemeGroupVersion is the group and version of this package's types.
var SchemeGroupVersion = schema.GroupVersion{Group: GroupName, Version: "v1alpha1"}

// AddToScheme registers the three kinds and their lists.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(SchemeGroupVersion,
		&KVCacheBackend{}, &KVCacheBackendList{},
		&KVCachePool{}, &KVCachePoolList{},
		&KVCachePoolBinding{}, &KVCachePoolBindingList{},
	)
	metav1.AddToGroupVersion(scheme, SchemeGroupVersion)
	return nil
}

// Resource qualifies a resource name with this API's group.
func Resource(resource string) schema.GroupResource {
	return SchemeGroupVersion.WithResource(resource).GroupResource()
}
