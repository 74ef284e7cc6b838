package integration

import (
	"os"
	"path/filepath"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/tests/integration/harness"
)

// The samples are only dry-run, so the operator never dials an address that one names.
func TestEverySampleIsAdmitted(t *testing.T) {
	t.Parallel()
	namespace := env.CreateNamespace(t)
	paths, err := filepath.Glob(filepath.Join(env.Root, "manifests", "samples", "*.yaml"))
	if err != nil || len(paths) == 0 {
		t.Fatalf("found no sample (error: %v)", err)
	}
	for _, path := range paths {
		manifest, err := os.ReadFile(path)
		harness.Must(t, err)
		objects, err := harness.Decode(manifest)
		harness.Must(t, err)
		for _, object := range objects {
			if object.GetNamespace() != "" {
				object.SetNamespace(namespace)
			}
			options := metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}, FieldValidation: metav1.FieldValidationStrict}
			if _, err := env.Create(t.Context(), object, options); err != nil {
				t.Errorf("%s: %v", filepath.Base(path), err)
			}
		}
	}
}
