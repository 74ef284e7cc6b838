// Package crds holds the generated CustomResourceDefinitions of the API in v1alpha1.
package crds

import (
	"embed"
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

//go:embed *.yaml
var files embed.FS

// All returns a fresh copy of each definition.
func All() ([]*apiextensionsv1.CustomResourceDefinition, error) {
	entries, err := files.ReadDir(".")
	if err != nil {
		return nil, fmt.Errorf("list the embedded CRDs: %w", err)
	}
	all := make([]*apiextensionsv1.CustomResourceDefinition, len(entries))
	for i, entry := range entries {
		data, err := files.ReadFile(entry.Name())
		if err == nil {
			err = yaml.UnmarshalStrict(data, &all[i])
		}
		if err != nil {
			return nil, fmt.Errorf("read %s: %w", entry.Name(), err)
		}
	}
	return all, nil
}
