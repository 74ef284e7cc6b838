package tenants

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// BindingOf returns the Binding that a Pod of a namespace names, as NAME or as NAMESPACE/NAME.
func BindingOf(namespace string, annotations map[string]string) types.NamespacedName {
	name := annotations[v1alpha1.AnnotationBinding]
	if other, name, found := strings.Cut(name, "/"); found {
		return types.NamespacedName{Namespace: other, Name: name}
	}
	return types.NamespacedName{Namespace: namespace, Name: name}
}

// Sharers returns the other namespaces that may use a Binding, sorted: those that it names and its pool allows.
func Sharers(binding *v1alpha1.KVCachePoolBinding, pool *v1alpha1.KVCachePool, labelsOf func(namespace string) map[string]string) []string {
	return slices.DeleteFunc(slices.Sorted(slices.Values(binding.Spec.SharedWith)), func(namespace string) bool {
		return namespace == binding.Namespace || pool != nil && !pool.Spec.Allows(labelsOf(namespace))
	})
}
