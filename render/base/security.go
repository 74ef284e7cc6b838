package base

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
)

// StoreUser is the uid and gid of store processes.
const StoreUser int64 = 65532

// RestrictedPod returns the Pod-level settings that Pod Security "restricted" asks for.
func RestrictedPod() *corev1.PodSecurityContext {
	return &corev1.PodSecurityContext{
		RunAsNonRoot:   new(true),
		RunAsUser:      new(StoreUser),
		RunAsGroup:     new(StoreUser),
		SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
	}
}

// RestrictedContainer returns the container-level settings that Pod Security "restricted" asks
// for, and a read-only root.
func RestrictedContainer() *corev1.SecurityContext {
	return &corev1.SecurityContext{
		AllowPrivilegeEscalation: new(false),
		ReadOnlyRootFilesystem:   new(true),
		Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}
}

// PodSecurity is RestrictedPod, with the user left to the platform if that assigns one.
func (in PodInputs) PodSecurity() *corev1.PodSecurityContext {
	security := RestrictedPod()
	if in.PlatformAssignsUser {
		security.RunAsUser, security.RunAsGroup = nil, nil
	}
	return security
}

// MergeSecurity lays the user's settings over the derived ones, then drops those derived
// settings that the API server or the kubelet would find to contradict them.
func MergeSecurity(merged, user *corev1.SecurityContext) {
	user = cmp.Or(user, &corev1.SecurityContext{})
	derived := *merged
	*merged = *user.DeepCopy()
	merged.RunAsUser = cmp.Or(merged.RunAsUser, derived.RunAsUser)
	merged.ReadOnlyRootFilesystem = cmp.Or(merged.ReadOnlyRootFilesystem, derived.ReadOnlyRootFilesystem)
	merged.Capabilities = mergeCapabilities(derived.Capabilities, merged.Capabilities)

	escalates := ptr.Deref(merged.Privileged, false) || slices.Contains(merged.Capabilities.Add, "CAP_SYS_ADMIN")
	if !escalates {
		merged.AllowPrivilegeEscalation = cmp.Or(merged.AllowPrivilegeEscalation, derived.AllowPrivilegeEscalation)
	}
	if ptr.Deref(merged.RunAsUser, StoreUser) == 0 {
		merged.RunAsNonRoot = cmp.Or(merged.RunAsNonRoot, new(false))
	}
}

func mergeCapabilities(derived, user *corev1.Capabilities) *corev1.Capabilities {
	if user == nil {
		return derived
	}
	merged := &corev1.Capabilities{Add: slices.Concat(derived.Add, user.Add), Drop: derived.Drop}
	slices.Sort(merged.Add)
	merged.Add = slices.Compact(merged.Add)
	if len(user.Drop) > 0 {
		merged.Drop = user.Drop
	}
	return merged
}
