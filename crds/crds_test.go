package crds_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/validation"

	"github.com/kvcache-operator/kvcache-operator/crds"
)

func all(t *testing.T) []*apiextensionsv1.CustomResourceDefinition {
	t.Helper()
	all, err := crds.All()
	if err != nil || len(all) != 3 {
		t.Fatalf("got %d CRDs and error %v, want 3", len(all), err)
	}
	return all
}

// walk visits every schema of every CRD, by a path such as KVCachePool.spec.backends[].
func walk(t *testing.T, visit func(path string, s *apiextensionsv1.JSONSchemaProps)) {
	var descend func(string, *apiextensionsv1.JSONSchemaProps)
	descend = func(path string, s *apiextensionsv1.JSONSchemaProps) {
		visit(path, s)
		for name, child := range s.Properties {
			descend(path+"."+name, &child)
		}
		if s.Items != nil {
			descend(path+"[]", s.Items.Schema)
		}
		if s.AdditionalProperties != nil {
			descend(path+"{}", s.AdditionalProperties.Schema)
		}
	}
	for _, crd := range all(t) {
		descend(crd.Spec.Names.Kind, crd.Spec.Versions[0].Schema.OpenAPIV3Schema)
	}
}

func TestTheAPIServersValidationAcceptsEachCRD(t *testing.T) {
	for _, crd := range all(t) {
		apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(crd)
		var internal apiextensions.CustomResourceDefinition
		if err := apiextensionsv1.Convert_v1_CustomResourceDefinition_To_apiextensions_CustomResourceDefinition(crd, &internal, nil); err != nil {
			t.Fatal(err)
		}
		for _, fault := range validation.ValidateCustomResourceDefinition(t.Context(), &internal) {
			t.Errorf("%s: %v", crd.Name, fault)
		}
	}
}

func TestEachCRDFitsTheAnnotationOfClientSideApply(t *testing.T) {
	for _, crd := range all(t) {
		if data, err := json.Marshal(crd); err != nil || len(data) >= 256<<10 {
			t.Errorf("%s has %d bytes, error %v", crd.Name, len(data), err)
		}
	}
}

func TestEveryStringListAndMapHasAMaximum(t *testing.T) {
	walk(t, func(path string, s *apiextensionsv1.JSONSchemaProps) {
		unboundedString := (s.Type == "string" || s.XIntOrString) && s.MaxLength == nil && len(s.Enum) == 0
		if unboundedString || s.Type == "array" && s.MaxItems == nil || s.AdditionalProperties != nil && s.MaxProperties == nil {
			t.Errorf("%s has no maximum", path)
		}
	})
}

// openapi-gen drops some markers without a word and invents zero defaults, so each default is named.
func TestTheSchemasHaveExactlyTheIntendedDefaults(t *testing.T) {
	const (
		spec   = "KVCacheBackend.spec."
		leader = spec + "connection.managed.leader"
		member = spec + "connection.managed.members[]."
	)
	want := map[string]string{
		spec + "type":                             `"Mooncake"`,
		spec + "transport":                        `{}`,
		spec + "transport.protocol":               `"Auto"`,
		spec + "connection.managed.networkPolicy": `"BoundNamespaces"`,
		"KVCacheBackend.spec.quotaPolicy":         `"Fair"`,
		leader:                                    `{}`,
		leader + ".replicas":                      `1`,
		leader + ".electionBackend":               `"Kubernetes"`,
		leader + ".memberAddressing":              `"Service"`,
		leader + ".multiTenancy":                  `true`,
		leader + ".allocationStrategy":            `"FreeRatioFirst"`,
		member + "name":                           `"default"`,
		member + "medium":                         `"DRAM"`,
		member + "localBufferSize":                `"128Mi"`,
		member + "port":                           `8080`,
		member + "maxUnavailable":                 `"10%"`,
		member + "fabricInterfaceCount":           `1`,
		member + "transport.protocol":             `"Auto"`,
		member + "localDisks[].eviction":          `{}`,
		member + "localDisks[].eviction.enabled":  `true`,
		member + "localDisks[].eviction.policy":   `"FIFO"`,
		"KVCachePoolBinding.spec.domain":          `{}`,
		"KVCachePoolBinding.spec.domain.name":     `"default"`,
	}
	got := map[string]string{}
	walk(t, func(path string, s *apiextensionsv1.JSONSchemaProps) {
		if s.Default != nil && strings.Contains(path, ".spec") {
			got[path] = string(s.Default.Raw)
		}
	})
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("defaults (-want +got):\n%s", diff)
	}
}
