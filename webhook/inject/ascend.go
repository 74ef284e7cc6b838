package inject

import (
	"fmt"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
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

// configureAscend gives vLLM's file. Release 0.35.0rc1 reads the tenant from it, and 0.23.0 does not.
func (in *injection) configureAscend() {
	path := AnnotationPath(v1alpha1.AnnotationEngine)
	if ascend := base.Protocol(v1alpha1.ProtocolCANN); in.target.Protocol != ascend {
		in.refuse(field.Invalid(path, engineAscend, fmt.Sprintf(
			"it exits unless the transport is %s, and the backend's is %s; use a backend with transport.protocol: CANN", ascend, in.target.Protocol)))
	}
	if in.target.Tenant != v1alpha1.DefaultDomainName {
		in.lateTenant = in.target.Tenant
	}
	const overrides = "vLLM-Ascend would use it instead of the injected file's value"
	in.forbidEnv(envMaster, overrides)
	in.forbidEnv("MOONCAKE_GLOBAL_SEGMENT_SIZE", overrides)
	in.provideConfigFile()
}
