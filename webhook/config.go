// Package webhook is the admission server. It defaults and validates the three kinds, and points
// labelled Pods at a cache. It runs on every replica of the operator.
package webhook

import (
	"slices"

	"github.com/kvcache-operator/kvcache-operator/webhook/certs"
)

// Config says where the server listens and how the API server finds it.
type Config struct {
	// Address is the host:port to listen on. Empty turns the webhook off.
	Address string
	// Namespace holds Service and Secret.
	Namespace string
	// Service leads to the operator's replicas.
	Service string
	// Hosts are further DNS names or IP addresses for the certificate.
	Hosts []string
	// Secret holds the CA.
	Secret string
	// Configuration names both the Mutating- and the ValidatingWebhookConfiguration.
	Configuration string
}

func (c Config) certs() certs.Config {
	return certs.Config{
		Namespace: c.Namespace, Secret: c.Secret, Configuration: c.Configuration,
		Hosts: slices.Concat([]string{c.Service + "." + c.Namespace + ".svc"}, c.Hosts),
	}
}
