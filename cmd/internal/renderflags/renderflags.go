// Package renderflags holds the flags that the operator and the plugin's render command share.
package renderflags

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kvcache-operator/kvcache-operator/render/base"
)

// Add binds all of a render.Config but the operator's own namespace to flags.
func Add(flags *pflag.FlagSet, c *base.Config) {
	flags.StringVar(&c.StoreNamespace, "store-namespace", c.StoreNamespace, "namespace of the stores' workloads")
	flags.StringVar(&c.DefaultStoreImage, "default-store-image", c.DefaultStoreImage, "image for a new backend that names none")
	flags.StringVar(&c.SupervisorImage, "supervisor-image", c.SupervisorImage, "image that holds /kvcache-supervisor, normally the operator's own")
	flags.StringSliceVar(&c.SupervisorPullSecrets, "supervisor-pull-secrets", c.SupervisorPullSecrets, "Secrets in the store namespace that can pull the supervisor's image")
	flags.StringSliceVar(&c.MonitoringNamespaces, "monitoring-namespaces", c.MonitoringNamespaces, "namespaces that may reach a leader's admin port")
	flags.StringVar(&c.ClusterDomain, "cluster-domain", c.ClusterDomain, "DNS domain that ends Service addresses; changing it restarts every member")
	flags.BoolVar(&c.PlatformAssignsUser, "platform-assigns-user", c.PlatformAssignsUser, "leave the user id of store Pods to the cluster, as OpenShift needs; changing it restarts every store")
}

// Validate refuses settings from which no valid child could be rendered.
func Validate(c base.Config) error {
	var faults []error
	if problems := validation.IsDNS1123Label(c.StoreNamespace); len(problems) > 0 {
		faults = append(faults, fmt.Errorf("--store-namespace is %q: %s", c.StoreNamespace, strings.Join(problems, "; ")))
	}
	if c.StoreNamespace == c.OperatorNamespace {
		faults = append(faults, fmt.Errorf("--store-namespace is the operator's own (%q); use another, so that no store account has permissions beside the operator's credentials", c.StoreNamespace))
	}
	if c.DefaultStoreImage == "" || c.SupervisorImage == "" {
		faults = append(faults, errors.New("--default-store-image and --supervisor-image cannot be empty"))
	}
	return errors.Join(faults...)
}
