// Package tenants names a domain's tenant in the store, and says which namespaces may use it.
//
// The store believes whatever tenant a client names, so the name is the credential: DOMAIN.SERIAL.SECRET. Its public
// part, DOMAIN.SERIAL, tells one holder of a domain from the next. The tenant default has no suffix, and neither has
// one that format version 2 or earlier made.
package tenants

import (
	"crypto/rand"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

const serialLength, secretLength = 4, 16

var (
	withSecret = regexp.MustCompile(`(\.[a-z2-7]{4})\.[a-z2-7]{16}`)
	wellFormed = regexp.MustCompile(`^[a-z0-9][-a-z0-9]{0,62}(\.[a-z2-7]{4}\.[a-z2-7]{16})?$`)
)

// New returns a tenant for a domain. Its secret has 80 bits.
func New(domain string) string {
	random := strings.ToLower(rand.Text())
	return domain + "." + random[:serialLength] + "." + random[serialLength:][:secretLength]
}

// Public returns a tenant, or any text, without the secrets in it.
func Public(text string) string { return withSecret.ReplaceAllString(text, "$1") }

// Domain returns the domain of a tenant, or of its public part.
func Domain(tenant string) string {
	domain, _, _ := strings.Cut(tenant, ".")
	return domain
}

// Guessable reports whether a tenant, or its public part, is a bare domain.
func Guessable(tenant string) bool { return !strings.Contains(tenant, ".") }

// WellFormed reports whether a tenant could be one that the operator made.
func WellFormed(tenant string) bool { return wellFormed.MatchString(tenant) }

// Find returns the tenant that has a public part, or "", from a document in which tenants stand in double quotes.
// That spares each admission the decoding of thousands.
func Find(document, public string) string {
	if Guessable(public) {
		return public
	}
	if _, rest, found := strings.Cut(document, `"`+public+"."); found && len(rest) > secretLength {
		return public + "." + rest[:secretLength]
	}
	return ""
}

// Shown returns the public part of the tenant that a Binding's status gives it, or "".
func Shown(binding *v1alpha1.KVCachePoolBinding) string {
	status := &binding.Status
	//nolint:forbidigo // Format versions 1 and 2 stored the claim nowhere else.
	if status.Claim == "" && meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionDomainExclusive) {
		return binding.Spec.Domain.TenantID()
	}
	return status.Tenant
}
