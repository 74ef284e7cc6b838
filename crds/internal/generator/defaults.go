package generator

import (
	"slices"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
)

// tidy bounds map values, and removes the zero default that openapi-gen gives every field that is
// not a pointer. keys are the list-map keys of s, if it is a list's item.
func tidy(s *schema, keys ...string) {
	if s.AdditionalProperties != nil {
		bound(s.AdditionalProperties.Schema)
	}
	eachChild(s, func(name string, child *schema) {
		tidy(child, s.XListMapKeys...)
		if child.Default == nil || !isZero(*child.Default) {
			return
		}
		optional := name != "" && !slices.Contains(s.Required, name)
		// A list-map key must be required or have a default.
		if !optional || !slices.Contains(keys, name) && !carriesDefaults(child) {
			child.Default = nil
		}
	})
}

// carriesDefaults reports whether s is an object that must exist for the defaults of its fields to apply.
func carriesDefaults(s *schema) bool {
	for _, child := range s.Properties {
		if child.Default != nil {
			return len(s.Required) == 0
		}
	}
	return false
}

func isZero(value apiextensionsv1.JSON) bool {
	return slices.Contains([]string{`""`, `0`, `false`, `{}`}, string(value.Raw))
}
