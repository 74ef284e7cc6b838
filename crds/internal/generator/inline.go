package generator

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

type schema = apiextensionsv1.JSONSchemaProps

// definitions holds the schema of each Go type by its OpenAPI name. They refer to each other by $ref.
type definitions map[string]schema

func loadDefinitions(get common.GetOpenAPIDefinitions) (definitions, error) {
	defs := definitions{}
	for name, def := range get(spec.MustCreateRef) {
		if isScalar(name) {
			continue
		}
		data, err := json.Marshal(def.Schema)
		if err != nil {
			return nil, fmt.Errorf("encode %s: %w", name, err)
		}
		var s schema
		if err := json.Unmarshal(data, &s); err != nil {
			return nil, fmt.Errorf("decode %s: %w", name, err)
		}
		defs[name] = s
	}
	return defs, nil
}

// shortName is the Go name of a definition.
func shortName(name string) string { return name[strings.LastIndex(name, ".")+1:] }

// isOwn tells this API's types from the Kubernetes types that they embed.
func isOwn(name string) bool { return strings.HasSuffix(name, "v1alpha1."+shortName(name)) }

// ownName finds the definition of one of this API's types.
func (d definitions) ownName(goName string) (string, error) {
	for name := range d {
		if isOwn(name) && shortName(name) == goName {
			return name, nil
		}
	}
	return "", fmt.Errorf("openapi-gen gave no definition of %s", goName)
}

// inline returns a definition with every reference replaced by its target.
// The fields of Kubernetes' own types lose their descriptions, which would not fit in a CRD.
func (d definitions) inline(name string, parents ...string) (schema, error) {
	if isScalar(name) {
		return scalars()[shortName(name)], nil
	}
	def, ok := d[name]
	if !ok {
		return schema{}, fmt.Errorf("openapi-gen gave no definition of %s", name)
	}
	if slices.Contains(parents, name) {
		return schema{}, fmt.Errorf("%s contains itself", name)
	}
	s := *def.DeepCopy()
	if !isOwn(name) {
		adaptEmbedded(&s)
	}
	if err := d.resolve(&s, append(parents, name)); err != nil {
		return schema{}, fmt.Errorf("%s: %w", shortName(name), err)
	}
	return s, nil
}

// resolve inlines the references in and below s.
func (d definitions) resolve(s *schema, parents []string) error {
	if name, ok := referenceOf(s); ok {
		target, err := d.inline(name, parents...)
		if err != nil {
			return err
		}
		return overlay(s, target)
	}
	first := foldAllOf(s)
	eachChild(s, func(_ string, child *schema) {
		if err := d.resolve(child, parents); first == nil {
			first = err
		}
	})
	return first
}

// foldAllOf merges into s the limits on its items, which openapi-gen puts in an allOf.
func foldAllOf(s *schema) error {
	parts := s.AllOf
	s.AllOf = nil
	for _, part := range parts {
		if part.Items == nil || s.Items == nil {
			return errors.New("only limits on a list's items can be folded out of allOf")
		}
		if err := overlay(part.Items.Schema, *s.Items.Schema); err != nil {
			return err
		}
		s.Items = part.Items
	}
	return nil
}

// referenceOf is the definition that s points at, directly or through a one-entry allOf.
func referenceOf(s *schema) (name string, ok bool) {
	switch {
	case s.Ref != nil:
		return *s.Ref, true
	case len(s.AllOf) == 1:
		return referenceOf(&s.AllOf[0])
	}
	return "", false
}

// overlay replaces a field's reference by the target, keeping what the field itself says.
func overlay(field *schema, target schema) error {
	field.Ref, field.AllOf = nil, nil
	field.XValidations = slices.Concat(target.XValidations, field.XValidations)
	own, err := json.Marshal(field)
	if err != nil {
		return err
	}
	*field = target
	return json.Unmarshal(own, field)
}

// eachChild visits the schemas directly below s. Items and map values have an empty name.
func eachChild(s *schema, visit func(name string, child *schema)) {
	for name, child := range s.Properties {
		visit(name, &child)
		s.Properties[name] = child
	}
	if s.Items != nil && s.Items.Schema != nil {
		visit("", s.Items.Schema)
	}
	if s.AdditionalProperties != nil && s.AdditionalProperties.Schema != nil {
		visit("", s.AdditionalProperties.Schema)
	}
}
