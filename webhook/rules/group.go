package rules

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	memberrender "github.com/kvcache-operator/kvcache-operator/render/member"
)

// validateGroup compares a defaulted group with the former one of the same name, if there was one.
func validateGroup(path *field.Path, group, old *v1alpha1.MemberGroup) Result {
	r := ratchet(group, old, func(r *Result, group *v1alpha1.MemberGroup) { checkGroup(r, path, group) })
	if old == nil {
		return r
	}
	immutable(&r, path.Child("medium"), group.Medium, old.Medium, "add a group with another name instead")
	if group.Disk() != nil && old.Disk() != nil {
		immutable(&r, diskPath(path).Child("path"), group.Disk().Path, old.Disk().Path,
			"what the members wrote there would be left behind, so add a group with another name instead")
	}
	return r
}

func checkGroup(r *Result, path *field.Path, group *v1alpha1.MemberGroup) {
	capacityOK := checkSize(r, path.Child("capacityPerMember"), group.CapacityPerMember, memberrender.MinCapacity)
	bufferOK := checkSize(r, path.Child("localBufferSize"), *group.LocalBufferSize, mebibyte)
	if capacityOK && bufferOK {
		checkMemory(r, path, group)
	}
	checkMaxUnavailable(r, path.Child("maxUnavailable"), group.MaxUnavailable)
	checkMemberArgs(r, path.Child("extraArgs"), group.ExtraArgs)
	checkEnv(r, path.Child("extraEnv"), group.ExtraEnv, func(name string) (string, bool) {
		return ReservedMemberEnv(group.Medium, name)
	})
	checkPodSettings(r, path, &group.PodSettings)
	checkAffinity(r, path.Child("affinity"), group.Affinity)
	checkObjectName(r, path.Child("runtimeClassName"), group.RuntimeClassName)
	checkPaths(r, path, group)
	if disk := group.Disk(); disk != nil {
		checkDisk(r, diskPath(path), disk)
	}
}

func checkMemory(r *Result, path *field.Path, group *v1alpha1.MemberGroup) {
	needed := memberrender.MemoryRequest(group)
	if needed.Sign() <= 0 || needed.CmpInt64(math.MaxInt64) >= 0 {
		r.refuse(field.Invalid(path.Child("capacityPerMember"), group.CapacityPerMember.String(),
			"together with the member's buffers it must be below 8Ei (2^63 bytes)"))
		return
	}
	if group.Resources == nil {
		return
	}
	if limit, limited := group.Resources.Limits[corev1.ResourceMemory]; limited && limit.Cmp(needed) < 0 {
		r.refuse(field.Invalid(path.Child("resources", "limits").Key("memory"), limit.String(), fmt.Sprintf(
			"the member needs %s for its segment, its buffers and the process; raise the limit or lower capacityPerMember", &needed)))
	}
}

func checkMaxUnavailable(r *Result, path *field.Path, pace *intstr.IntOrString) {
	valid := pace.IntVal >= 1
	if pace.Type == intstr.String {
		number, isPercent := strings.CutSuffix(pace.StrVal, "%")
		percent, err := strconv.ParseUint(number, 10, 8)
		valid = isPercent && err == nil && percent >= 1 && percent <= 100
	}
	if !valid {
		r.refuse(field.Invalid(path, pace.String(), "must be an unquoted number from 1 up, or a percentage from 1% to 100%"))
	}
}

func checkDisk(r *Result, path *field.Path, disk *v1alpha1.LocalDisk) {
	if disk.Capacity != nil {
		checkSize(r, path.Child("capacity"), *disk.Capacity, mebibyte)
	}
	if mark := disk.Eviction.Watermark; mark != nil && mark.Low >= mark.High {
		r.refuse(field.Invalid(path.Child("eviction", "watermark", "low"), mark.Low, fmt.Sprintf("must be below high, which is %d", mark.High)))
	}
	if e := disk.Eviction; !*e.Enabled && (e.Watermark != nil || e.Policy != v1alpha1.EvictionFIFO) {
		r.warn(path.Child("eviction"), "policy and watermark have no effect while enabled is false")
	}
	if disk.KeyLimit != nil && *disk.Eviction.Enabled {
		r.warn(path.Child("keyLimit"), "the store heeds it only with eviction.enabled: false")
	}
}

func diskPath(group *field.Path) *field.Path { return group.Child("localDisks").Index(0) }
