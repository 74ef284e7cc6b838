package rules

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

// checkFabrics checks each transport that is in force, and the ports of groups on the host network.
func checkFabrics(r *Result, backend *v1alpha1.KVCacheBackend) {
	inherited, portUser := false, map[int32]string{}
	for i, group := range backend.Groups() {
		path := membersPath.Index(i)
		transport := backend.TransportOf(&group)
		if group.Transport == nil {
			inherited = true
		} else {
			checkTransport(r, path.Child("transport"), transport)
			if shared := backend.TransportOf(nil).Protocol; transport.Protocol == v1alpha1.ProtocolAuto && base.Protocol(shared) != base.Protocol(transport.Protocol) {
				r.warn(path.Child("transport"), "does not inherit the backend's %s, and with no protocol or Auto the members use TCP; remove the block to inherit, or write protocol: TCP", shared)
			}
		}
		if !memberrender.OnHostNetwork(transport.Protocol) {
			continue
		}
		if _, taken := portUser[group.Port]; taken {
			r.refuse(field.Invalid(path.Child("port"), group.Port, fmt.Sprintf(
				"groups %s and %s both listen on it on the host network; give each its own port",
				min(portUser[group.Port], group.Name), max(portUser[group.Port], group.Name))))
		}
		portUser[group.Port] = group.Name
	}
	if inherited {
		checkTransport(r, specPath.Child("transport"), backend.TransportOf(nil))
	}
}

func checkIPFamily(r *Result, backend *v1alpha1.KVCacheBackend) {
	if backend.Spec.IPFamily == v1alpha1.IPv6 && backend.HasDiskTier() {
		r.refuse(field.Invalid(specPath.Child("ipFamily"), v1alpha1.IPv6,
			"a member serves its disk only over IPv4, so no engine could read those keys; remove localDisks"))
	}
}

func checkTransport(r *Result, path *field.Path, transport v1alpha1.Transport) {
	if slices.Contains([]v1alpha1.Protocol{v1alpha1.ProtocolROCM, v1alpha1.ProtocolMUSA, v1alpha1.ProtocolMACA}, transport.Protocol) {
		r.warn(path.Child("protocol"), "the store has no %s transport, so members and engines use TCP; set RDMA to use a fabric", transport.Protocol)
	}
	path = path.Child("deviceResource")
	switch device := string(transport.DeviceResource); {
	case device == "" && transport.Protocol == v1alpha1.ProtocolRDMA:
		r.refuse(field.Required(path,
			"without a granted device an RDMA member falls back to TCP silently; name the device plugin's resource, such as rdma/hca_shared_devices_a"))
	case device != "" && (!strings.Contains(device, "/") || len(validation.IsQualifiedName(device)) > 0):
		r.refuse(field.Invalid(path, device, "must be a device plugin's resource name with its domain, such as rdma/hca_shared_devices_a"))
	}
}

// checkOneTransport refuses groups that no client can use together. A backend that has such groups
// already stays editable, and hears of it at each edit.
func (rules Rules) checkOneTransport(r *Result, backend, old *v1alpha1.KVCacheBackend) {
	const why = "an engine has one transport, so each put that lands on a group with another fails"
	now := base.Protocols(backend)
	var before []string
	if old != nil {
		before = base.Protocols(old)
	}
	listed := strings.Join(now, " and ")
	switch {
	case len(now) > 1 && (len(before) > 1 || rules.Stored):
		r.warn(membersPath, "the groups use %s; %s; give them all the same one", listed, why)
	case len(now) > 1:
		r.refuse(field.Invalid(membersPath, listed, why+"; give them all the same one, or make a backend for each"))
	case len(now) == 1 && len(before) == 1 && now[0] != before[0]:
		r.warn(membersPath, "engines that run now keep %s, and cannot use the cache until they are restarted with %s", before[0], listed)
	}
}

// efaBytesPerDevice is what one adapter can register in pages of 4 KiB.
const efaBytesPerDevice = 88 << 30

// warnOfHardware names the settings with which a member starts, but not on the hardware that was meant.
func (rules Rules) warnOfHardware(r *Result, backend *v1alpha1.KVCacheBackend) {
	for i, group := range backend.Groups() {
		path, protocol := membersPath.Index(i), backend.TransportOf(&group).Protocol
		image, _ := parseImage(cmp.Or(group.Image, rules.Config.Image(backend))) // A malformed one is refused elsewhere.
		if group.FabricInterfaceCount > 1 && !memberrender.OnHostNetwork(protocol) {
			r.warn(path.Child("fabricInterfaceCount"), "has no effect under protocol %s; request devices in resources.limits", protocol)
		}
		if group.Medium == v1alpha1.MediumVRAM && cpuOnlyImage.MatchString(image.reference) {
			r.warn(path.Child("medium"), "%s is built without device support, so the segment would take host memory that the Pod does not request; "+
				"use an image built for the accelerator", image.reference)
		}
		if protocol == v1alpha1.ProtocolEFA {
			warnOfEFA(r, path, &group, image)
		}
	}
}

func warnOfEFA(r *Result, path *field.Path, group *v1alpha1.MemberGroup, image image) {
	namesDevice := slices.ContainsFunc(group.ExtraEnv, func(env corev1.EnvVar) bool { return env.Name == "MOONCAKE_DEVICE" }) ||
		slices.ContainsFunc(group.ExtraArgs, func(arg string) bool { return strings.Contains(arg, "device_name=") })
	if image.before(efaDiscoverySince) && !namesDevice {
		r.warn(path, "%s uses its RDMA transport on EFA devices that it finds by itself; use Mooncake 0.3.%d or later, or name them in MOONCAKE_DEVICE",
			image.reference, efaDiscoverySince)
	}
	smallPages := group.Medium == v1alpha1.MediumDRAM &&
		!slices.ContainsFunc(group.ExtraEnv, func(env corev1.EnvVar) bool { return env.Name == "MC_STORE_USE_HUGEPAGE" })
	if smallPages && group.CapacityPerMember.CmpInt64(int64(group.FabricInterfaceCount)*efaBytesPerDevice) > 0 {
		r.warn(path.Child("capacityPerMember"), "one EFA device registers about 88Gi in pages of 4 KiB; "+
			"raise fabricInterfaceCount, or use huge pages with MC_STORE_USE_HUGEPAGE")
	}
}
