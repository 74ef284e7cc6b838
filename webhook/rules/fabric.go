package rules

import (
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render"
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
		}
		if !render.OnHostNetwork(transport.Protocol) {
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

func checkTransport(r *Result, path *field.Path, transport v1alpha1.Transport) {
	path = path.Child("deviceResource")
	switch device := string(transport.DeviceResource); {
	case device == "" && transport.Protocol == v1alpha1.ProtocolRDMA:
		r.refuse(field.Required(path,
			"without a granted device an RDMA member falls back to TCP silently; name the device plugin's resource, such as rdma/hca_shared_devices_a"))
	case device != "" && (!strings.Contains(device, "/") || len(validation.IsQualifiedName(device)) > 0):
		r.refuse(field.Invalid(path, device, "must be a device plugin's resource name with its domain, such as rdma/hca_shared_devices_a"))
	}
}
