package member

import (
	"cmp"
	"math"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// MinCapacity is the smallest segment that the store's allocator accepts, in bytes.
const MinCapacity = 16 << 20

const (
	memberProcessBytes = 128 << 20
	// diskProcessBytes covers the disk tier's write buffer and its index.
	diskProcessBytes = 128 << 20
)

// MemoryRequest returns what one member of the group needs: its segment if that is DRAM, its
// buffers and the process itself.
func MemoryRequest(group *v1alpha1.MemberGroup) resource.Quantity {
	buffer := cmp.Or(group.LocalBufferSize, new(resource.MustParse(v1alpha1.DefaultLocalBufferSize)))
	parts := []int64{memberProcessBytes, buffer.Value()}
	if group.Medium != v1alpha1.MediumVRAM {
		parts = append(parts, group.CapacityPerMember.Value())
	}
	if disk := group.Disk(); disk != nil {
		parts = append(parts, diskProcessBytes, diskBufferBytes(disk))
	}
	var total int64
	for _, part := range parts {
		total += min(part, math.MaxInt64-total)
	}
	return v1alpha1.Size(total)
}

func resources(group *v1alpha1.MemberGroup) corev1.ResourceRequirements {
	derived := corev1.ResourceRequirements{Requests: corev1.ResourceList{
		corev1.ResourceCPU:    resource.MustParse("50m"),
		corev1.ResourceMemory: MemoryRequest(group),
	}}
	// Only the limit is set: the API server copies it to the request, which must equal it.
	if transport := group.Transport; OnHostNetwork(transport.Protocol) && transport.DeviceResource != "" {
		derived.Limits = corev1.ResourceList{
			transport.DeviceResource: *resource.NewQuantity(int64(group.FabricInterfaceCount), resource.DecimalSI),
		}
	}
	return base.MergeResources(derived, group.Resources)
}
