package generator

import (
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// Kubernetes' own types state few limits, so they get these.
const (
	embeddedMaxLength = 32768
	embeddedMaxItems  = 1024
	scalarMaxLength   = 64
)

// quantityPattern is the grammar of resource.Quantity with a short exponent. The operator could not
// decode a stored object that breaks it, and parsing 1e999999999 would not end in useful time.
const quantityPattern = `^[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$`

// scalars are the Go structs whose schema is not that of their fields.
func scalars() map[string]schema {
	intOrString := func(pattern string) schema {
		return schema{
			XIntOrString: true,
			AnyOf:        []schema{{Type: "integer"}, {Type: "string"}},
			Pattern:      pattern,
			MaxLength:    new(int64(scalarMaxLength)),
		}
	}
	timestamp := schema{Type: "string", Format: "date-time", MaxLength: new(int64(scalarMaxLength))}
	return map[string]schema{
		"Quantity":    intOrString(quantityPattern),
		"IntOrString": intOrString(""),
		"Time":        timestamp,
		"MicroTime":   timestamp,
		"ObjectMeta":  {Type: "object"},
	}
}

func isScalar(name string) bool {
	_, ok := scalars()[shortName(name)]
	return ok && !isOwn(name)
}

// adaptEmbedded prepares the definition of a Kubernetes type for use in a CRD.
func adaptEmbedded(s *schema) {
	s.Description = ""
	bound(s)
	eachChild(s, func(name string, child *schema) {
		adaptEmbedded(child)
		// Kubernetes reads an empty optional value as unset, as in a toleration's effect.
		if len(child.Enum) > 0 && !slices.Contains(s.Required, name) && !slices.ContainsFunc(child.Enum, isZero) {
			child.Enum = append(child.Enum, apiextensionsv1.JSON{Raw: []byte(`""`)})
		}
	})
}

// bound gives a string, list or map a limit if it states none.
func bound(s *schema) {
	switch {
	case s.Type == "string" && s.MaxLength == nil && len(s.Enum) == 0:
		s.MaxLength = new(int64(embeddedMaxLength))
	case s.Type == "array" && s.MaxItems == nil:
		s.MaxItems = new(int64(embeddedMaxItems))
	case s.AdditionalProperties != nil && s.MaxProperties == nil:
		s.MaxProperties = new(int64(embeddedMaxItems))
	}
}
