package inject

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/tenants"
)

func (c *invocation) ascendOptions() {
	c.useConnector(func(extra jsonObject) {
		// The connector's default is Mooncake.
		if backend := extra.text("backend"); backend != "" && backend != "mooncake" {
			option, _ := c.last(transferOption)
			c.refuseOption(option, "the Binding needs the backend mooncake; remove that member")
		}
	})
}

// configureAscend gives vLLM's file, of which vLLM-Ascend reads all but the tenant.
func (in *injection) configureAscend() {
	path := AnnotationPath(v1alpha1.AnnotationEngine)
	if ascend := base.Protocol(v1alpha1.ProtocolCANN); in.target.Protocol != ascend {
		in.refuse(field.Invalid(path, engineAscend, fmt.Sprintf(
			"it exits unless the transport is %s, and the backend's is %s; use a backend with transport.protocol: CANN", ascend, in.target.Protocol)))
	}
	if tenant := in.target.Tenant; tenant != "" && tenant != v1alpha1.DefaultDomainName {
		in.refuse(field.Invalid(path, engineAscend, fmt.Sprintf(
			"it names no tenant, so it would use the keys of domain %s instead of %s; use a Binding of the domain %[1]s", v1alpha1.DefaultDomainName, tenants.Public(tenant))))
	}
	const overrides = "vLLM-Ascend would use it instead of the injected file's value"
	in.forbidEnv(envMaster, overrides)
	in.forbidEnv("MOONCAKE_GLOBAL_SEGMENT_SIZE", overrides)
	in.provideConfigFile()
}
