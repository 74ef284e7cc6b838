//go:build e2e

package e2e

import (
	"bytes"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

// The supervisor's own tests need Mooncake, and must pass with no more rights than a leader has.
func TestHandoverFailsSafe(t *testing.T) {
	for method, image := range map[string]string{"Snapshot": env.Images.Usual, "Log": env.Images.Next} {
		if image == "" {
			continue // This machine has no such wheel.
		}
		t.Run(method, func(t *testing.T) {
			t.Parallel()
			runSupervisorTests(t, image, method)
		})
	}
}

// complaints are the failed tests and the first line of what they logged, which the masters' logs would bury.
var complaints = regexp.MustCompile(`(?m)^ *(--- FAIL|\w+_test\.go:\d+: (waiting|.*, want|.*wrote:\n)).*`)

func runSupervisorTests(t *testing.T, image, method string) {
	pod := env.ClientPod(env.NewNamespace(t, "failsafe"))
	pod.Spec.Containers[0].Image, pod.Spec.Containers[0].Command = image, []string{"sleep", "3600"}
	pod.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "tmp", MountPath: "/tmp"}}
	pod.Spec.Volumes = []corev1.Volume{{Name: "tmp"}}
	created := env.CreatePod(t, pod)
	harness.Eventually(t, "the Pod to run", func() error { return harness.PodReady(env.Refresh(t, created)) })
	harness.RequireRestricted(t, created)

	programs := os.Getenv("E2E_SUPERVISOR_TESTS")
	if programs == "" {
		t.Fatal("E2E_SUPERVISOR_TESTS must name the folder with the supervisor's compiled tests and its etcd")
	}
	output, err := exec.CommandContext(t.Context(), "sh", "-c", `tar -C "$1" -c tests kvcache-etcd | kubectl exec -i -n "$2" "$3" -- sh -c "$4"`, "sh",
		programs, pod.Namespace, pod.Name, "tar -C /tmp -x && exec /tmp/tests -test.v -test.run='TestReal|Test"+method+"' -test.parallel=8 -test.timeout=20m").CombinedOutput()
	if err != nil || !strings.Contains(string(output), "--- PASS: Test"+method) {
		t.Fatalf("%v:\n%s\nin short:\n%s", err, output, bytes.Join(complaints.FindAll(output, 40), []byte("\n")))
	}
	t.Logf("%d passed", strings.Count(string(output), "--- PASS"))
}
