//go:build e2e

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

// The steps follow one installation from an upgrade to its removal, so each needs the one before.
func TestLifecycleFromUpgradeToRemovalAndReinstallation(t *testing.T) {
	lifecycleRequireOwnCluster(t)
	t.Cleanup(func() { env.InstallOperator(t, env.Images.Operator) })
	if t.Run("running stores outlive the operator", lifecycleStoresOutliveTheOperator) &&
		t.Run("the documented removal leaves nothing", lifecycleRemovalLeavesNothing) {
		t.Run("the main job runs from the packaged release", lifecycleMainJobRunsFromDist)
	}
}

// lifecycleRequireOwnCluster keeps the removal of the CRDs away from anyone's real stores.
func lifecycleRequireOwnCluster(t *testing.T) {
	t.Helper()
	if others := env.Kubectl(t, "get", "kvcache", "-A", "-o", "name", "-l", "!"+harness.LabelSuite); others != "" {
		t.Fatalf("this test removes the operator and all it manages, but these objects are not the tests' own:\n%s", others)
	}
}

func lifecycleStoresOutliveTheOperator(t *testing.T) {
	var backends []*harness.Backend
	for _, mode := range []v1alpha1.ElectionBackend{v1alpha1.ElectionSupervisor, v1alpha1.ElectionKubernetes, v1alpha1.ElectionNone} {
		backends = append(backends, env.NewBackend(t, "life", harness.Election(mode, 1)))
	}
	binding, client := mainJob(t, backends[0])
	var pods []corev1.Pod
	for _, backend := range backends {
		backend.WaitReady(t)
		pods = append(pods, backend.Pods(t)...)
	}
	templates := lifecycleTemplates(t, backends)
	requireUntouched := func(after string) {
		t.Helper()
		if now := lifecycleTemplates(t, backends); now != templates {
			t.Fatalf("after %s the workloads are\n%s\nand they were\n%s", after, now, templates)
		}
		env.RequireUndisturbed(t, pods...)
		client.RequireValue(t, "block", mainJobValue)
	}

	env.InstallOperator(t, env.Images.NextOperator)
	lifecycleAwaitAPass(t, backends, v1alpha1.NetworkPolicyBoundNamespaces)
	requireUntouched("an upgrade")

	lifecycleUninstall(t)
	requireUntouched("an uninstall")
	client.Put(t, "unmanaged", mainJobValue)

	env.InstallOperator(t, env.Images.Operator)
	lifecycleAwaitAPass(t, backends, v1alpha1.NetworkPolicyAdminOnly)
	binding.WaitReady(t)
	requireUntouched("a reinstall")
}

// lifecycleAwaitAPass makes an edit that touches no Pod, to know when the new operator has seen each backend.
func lifecycleAwaitAPass(t *testing.T, backends []*harness.Backend, policy v1alpha1.NetworkPolicyMode) {
	t.Helper()
	for _, backend := range backends {
		backend.Edit(t, func(b *v1alpha1.KVCacheBackend) { b.Managed().NetworkPolicy = policy })
		backend.WaitReady(t)
	}
}

func lifecycleTemplates(t *testing.T, backends []*harness.Backend) string {
	t.Helper()
	var names []string
	for _, backend := range backends {
		names = append(names, backend.Name)
	}
	return env.Kubectl(t, "get", "deployments,daemonsets", "-n", harness.StoreNamespace,
		"-l", fmt.Sprintf("%s in (%s)", v1alpha1.LabelBackend, strings.Join(names, ",")),
		"-o", `jsonpath={range .items[*]}{.metadata.uid} {.spec.template}{"\n"}{end}`)
}

func lifecycleUninstall(t *testing.T) {
	t.Helper()
	harness.MustRun(t, "helm", "uninstall", harness.OperatorName, "-n", harness.OperatorNamespace)
	env.Kubectl(t, "wait", "--for=delete", "pods", "--all", "-n", harness.OperatorNamespace, "--timeout=2m")
}

func lifecycleRemovalLeavesNothing(t *testing.T) {
	mainJob(t, env.NewBackend(t, "removal"))
	harness.MustRun(t, "timeout", "300", "bash", "-euc", lifecycleDocumentedRemoval(t))

	const kinds = "crds,namespaces,clusterroles,clusterrolebindings,mutatingwebhookconfigurations,validatingwebhookconfigurations"
	for _, name := range strings.Fields(env.Kubectl(t, "get", kinds, "-o", "name")) {
		if strings.Contains(name, "kvcache") {
			t.Errorf("%s remains", name)
		}
	}
}

// lifecycleDocumentedRemoval returns the block of commands in the manual that deletes the CRDs.
func lifecycleDocumentedRemoval(t *testing.T) string {
	t.Helper()
	manual, err := os.ReadFile(filepath.Join(env.Root, "docs/tasks/install.md"))
	if err != nil {
		t.Fatal(err)
	}
	blocks := strings.Split(string(manual), "```")
	i := slices.IndexFunc(blocks, func(block string) bool { return strings.Contains(block, "kubectl delete crd") })
	if i < 0 || i%2 == 0 {
		t.Fatal("docs/tasks/install.md has no fenced block with kubectl delete crd")
	}
	_, commands, _ := strings.Cut(blocks[i], "\n")
	return commands
}
