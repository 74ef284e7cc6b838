//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

// distVersion is what run.sh has dist.sh call the release.
const distVersion = "0.0.0-e2e"

// The chart keeps its own values here: its image name, and a store namespace that enforces Pod Security restricted.
func lifecycleMainJobRunsFromDist(t *testing.T) {
	release := t.TempDir()
	if err := os.CopyFS(release, os.DirFS(os.Getenv("E2E_DIST"))); err != nil {
		t.Fatalf("copying the release that run.sh builds: %v", err)
	}
	t.Chdir(release)
	harness.MustRun(t, "sha256sum", "--check", "SHA256SUMS")
	harness.MustRun(t, "tar", "-xzf", fmt.Sprintf("kubectl-kvcache-%s-%s-%s.tar.gz", distVersion, runtime.GOOS, runtime.GOARCH))
	t.Setenv("PATH", release+string(filepath.ListSeparator)+os.Getenv("PATH"))

	env.LoadImage(t, filepath.Join(release, "kvcache-operator-"+distVersion+".image.tar"))
	harness.MustRun(t, "helm", "install", harness.OperatorName, "kvcache-operator-"+distVersion+".tgz",
		"-n", harness.OperatorNamespace, "--create-namespace", "--set", "replicas=1")
	env.WaitOperator(t)

	backend := env.NewBackend(t, "dist", harness.Election(v1alpha1.ElectionSupervisor, 1))
	binding, _ := mainJob(t, backend)
	status := env.Kubectl(t, "kvcache", "status", backend.Name)
	for _, want := range []string{backend.WaitServing(t).Name, binding.Pool.Name, binding.Name} {
		if !strings.Contains(status, want) {
			t.Errorf("kubectl kvcache status does not name %s:\n%s", want, status)
		}
	}
}
