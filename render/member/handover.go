package member

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// Remountable reports whether a group's segments can do without a protocol, which a leader that was
// handed an index requires for a remount. The store picks a fabric's memory, or huge pages, by another path.
func Remountable(backend *v1alpha1.KVCacheBackend, group *v1alpha1.MemberGroup) bool {
	return base.Protocol(backend.TransportOf(group).Protocol) == "tcp" && group.Medium != v1alpha1.MediumVRAM && !UsesHugePages(group)
}

// UsesHugePages reports whether a group asks the store for them.
func UsesHugePages(group *v1alpha1.MemberGroup) bool {
	return slices.ContainsFunc(group.ExtraEnv, func(env corev1.EnvVar) bool { return env.Name == "MC_STORE_USE_HUGEPAGE" })
}
