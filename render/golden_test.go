package render_test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
)

func readBackend(t *testing.T, name string) *v1alpha1.KVCacheBackend {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	backend := &v1alpha1.KVCacheBackend{}
	if err := yaml.UnmarshalStrict(text, backend); err != nil {
		t.Fatal(err)
	}
	return backend
}

var pythonScript = regexp.MustCompile(`(?m)^( {12}""".*)\n(?: {12}.*\n|\n)*`)

func requireGolden(t *testing.T, name string, objects []base.Object) {
	t.Helper()
	got, err := yaml.Marshal(objects)
	if err != nil {
		t.Fatal(err)
	}
	// A script stands by its first line. The templates' stamps cover the rest.
	got = pythonScript.ReplaceAll(got, []byte("$1\n"))
	golden := filepath.Join("testdata", name+".golden.yaml")
	if os.Getenv("UPDATE_GOLDEN") != "" {
		if err := os.WriteFile(golden, got, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	want, err := os.ReadFile(golden)
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(string(want), string(got)); diff != "" {
		t.Errorf("the objects differ from %s; UPDATE_GOLDEN=1 rewrites it (-want +got):\n%s", golden, diff)
	}
}
