// Package schema does to an object what the API server does with a CRD's schema, using the API
// server's own code. It is apart from package crds so that only programs that need it link CEL.
package schema

import (
	"context"
	"fmt"
	"slices"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	structuralschema "k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/kvcache-operator/kvcache-operator/crds"
)

// Checker checks objects of the three kinds. It is safe for concurrent use.
type Checker struct {
	kinds map[metav1.TypeMeta]*kind
}

type kind struct {
	namespaced bool
	structure  *structuralschema.Structural
	values     validation.SchemaValidator
	rules      *cel.Validator
}

// NewChecker compiles the embedded CRDs.
func NewChecker() (*Checker, error) {
	all, err := crds.All()
	if err != nil {
		return nil, err
	}
	c := &Checker{kinds: map[metav1.TypeMeta]*kind{}}
	for _, crd := range all {
		for _, version := range crd.Spec.Versions {
			k, err := compile(version.Schema.OpenAPIV3Schema)
			if err != nil {
				return nil, fmt.Errorf("compile the schema of %s: %w", crd.Name, err)
			}
			k.namespaced = crd.Spec.Scope == apiextensionsv1.NamespaceScoped
			c.kinds[metav1.TypeMeta{APIVersion: crd.Spec.Group + "/" + version.Name, Kind: crd.Spec.Names.Kind}] = k
		}
	}
	return c, nil
}

func compile(external *apiextensionsv1.JSONSchemaProps) (*kind, error) {
	var props apiextensions.JSONSchemaProps
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(external, &props, nil); err != nil {
		return nil, err
	}
	structure, err := structuralschema.NewStructural(&props)
	if err != nil {
		return nil, err
	}
	values, _, err := validation.NewSchemaValidator(&props)
	if err != nil {
		return nil, err
	}
	return &kind{structure: structure, values: values, rules: cel.NewValidator(structure, true, celconfig.PerCallLimit)}, nil
}

// Check treats one JSON document as a create with strict field validation. It returns the document
// with the schema's defaults and without status, or the faults that refuse it. err is set only if
// the document is not an object of one of the three kinds.
func (c *Checker) Check(ctx context.Context, document []byte) (defaulted []byte, faults field.ErrorList, err error) {
	var object unstructured.Unstructured
	if err := json.Unmarshal(document, &object.Object); err != nil {
		return nil, nil, fmt.Errorf("not a JSON object: %w", err)
	}
	k, ok := c.kinds[metav1.TypeMeta{APIVersion: object.GetAPIVersion(), Kind: object.GetKind()}]
	if !ok {
		return nil, nil, fmt.Errorf("no kind %q in version %q", object.GetKind(), object.GetAPIVersion())
	}
	delete(object.Object, "status")

	faults = slices.Concat(k.checkMetadata(object.Object), unknownFields(pruning.PruneWithOptions(
		object.Object, k.structure, true, structuralschema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})))
	defaulting.PruneNonNullableNullsWithoutDefaults(object.Object, k.structure)
	defaulting.Default(object.Object, k.structure)
	if faults = append(faults, k.validate(ctx, object.Object)...); len(faults) > 0 {
		return nil, faults, nil
	}
	defaulted, err = json.Marshal(object.Object)
	return defaulted, nil, err
}

func (k *kind) checkMetadata(object map[string]any) field.ErrorList {
	path := field.NewPath("metadata")
	meta, found, unknown, err := objectmeta.GetObjectMetaWithOptions(object, objectmeta.ObjectMetaOptions{
		ReturnUnknownFieldPaths: true,
	})
	if err != nil {
		return field.ErrorList{field.TypeInvalid(path, field.OmitValueType{}, err.Error())}
	}
	if !found {
		meta = &metav1.ObjectMeta{}
	}
	// kubectl fills in a missing namespace, and the API server ignores one on a cluster-scoped kind.
	if !k.namespaced {
		meta.Namespace = ""
	}
	return slices.Concat(unknownFields(unknown),
		apivalidation.ValidateObjectMeta(meta, meta.Namespace != "", apivalidation.NameIsDNSSubdomain, path))
}

func (k *kind) validate(ctx context.Context, object map[string]any) field.ErrorList {
	faults := slices.Concat(
		validation.ValidateCustomResource(nil, object, k.values),
		listtype.ValidateListSetsAndMaps(nil, k.structure, object))
	if k.rules == nil || slices.ContainsFunc(faults, blocksRules) {
		return faults
	}
	broken, _ := k.rules.Validate(ctx, nil, k.structure, object, nil, celconfig.RuntimeCELCostBudget)
	return append(faults, broken...)
}

// blocksRules reports whether a fault breaks what CEL rules may assume of the object's shape.
func blocksRules(fault *field.Error) bool {
	return slices.Contains([]field.ErrorType{
		field.ErrorTypeNotSupported, field.ErrorTypeRequired, field.ErrorTypeTooLong,
		field.ErrorTypeTooMany, field.ErrorTypeTypeInvalid,
	}, fault.Type)
}

func unknownFields(paths []string) field.ErrorList {
	var faults field.ErrorList
	for _, path := range paths {
		faults = append(faults, field.Forbidden(field.NewPath(path), "unknown field"))
	}
	return faults
}
