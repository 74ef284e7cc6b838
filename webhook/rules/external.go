package rules

import (
	"net"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

func checkExternal(r *Result, backend *v1alpha1.KVCacheBackend) {
	path, endpoints := connectionPath.Child("external", "endpoints"), backend.Spec.Connection.External.Endpoints
	for i, endpoint := range endpoints {
		if !isHostPort(endpoint.Address) {
			r.refuse(field.Invalid(path.Index(i).Child("address"), endpoint.Address,
				"must be host:port with no scheme or path, such as store.example.com:50051 or [2001:db8::1]:50051"))
		}
	}
	if client := v1alpha1.Address(endpoints, v1alpha1.EndpointClient); client == v1alpha1.Address(endpoints, v1alpha1.EndpointAdmin) {
		r.refuse(field.Invalid(path, client, "Client is the master's RPC port (usually 50051) and Admin its HTTP port (usually 9003); give each its own"))
	}
	if backend.Spec.Image != "" {
		r.warn(specPath.Child("image"), "has no effect, since the operator runs nothing for an external backend")
	}
}

func isHostPort(address string) bool {
	host, port, err := net.SplitHostPort(address)
	if err != nil {
		return false
	}
	if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
		return false
	}
	if strings.HasPrefix(address, "[") {
		return net.ParseIP(host) != nil && strings.Contains(host, ":")
	}
	return len(validation.IsDNS1123Subdomain(strings.TrimSuffix(strings.ToLower(host), "."))) == 0
}
