package harness

import (
	"bytes"
	"fmt"
	"os/exec"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
)

// Run returns a program's standard output. Its error quotes what the program complained of.
func Run(program string, args ...string) (string, error) {
	var complaint bytes.Buffer
	command := exec.Command(program, args...)
	command.Stderr = &complaint
	output, err := command.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s", program, strings.Join(args, " "), err, &complaint)
	}
	return string(output), err
}

// MustRun is Run for a program that has to succeed.
func MustRun(t testing.TB, program string, args ...string) string {
	t.Helper()
	output, err := Run(program, args...)
	if err != nil {
		t.Fatalf("%v%s", err, output)
	}
	return output
}

// Kubectl runs kubectl against the cluster.
func (e *Env) Kubectl(t testing.TB, args ...string) string {
	t.Helper()
	return MustRun(t, "kubectl", args...)
}

// Exec runs a command in a Pod's first container. The test images have busybox and Python.
func (e *Env) Exec(t testing.TB, pod corev1.Pod, command ...string) string {
	t.Helper()
	return e.Kubectl(t, append([]string{"exec", "-n", pod.Namespace, pod.Name, "-c", pod.Spec.Containers[0].Name, "--"}, command...)...)
}

// drive asks the script that made the cluster for something the Kubernetes API cannot do.
func (e *Env) drive(args ...string) (string, error) {
	if e.driver == "" {
		return "", fmt.Errorf("%s needs E2E_DRIVER, a program with the fault commands of tests/cluster/cluster.sh", args[0])
	}
	return Run(e.driver, args...)
}

// LoadImage puts the image in an archive on every node.
func (e *Env) LoadImage(t testing.TB, archive string) {
	t.Helper()
	_, err := e.drive("load-image", archive)
	check(t, "loading "+archive, err)
}

// NodeExec runs a command on a node itself.
func (e *Env) NodeExec(t testing.TB, node string, command ...string) string {
	t.Helper()
	output, err := e.drive(append([]string{"node-exec", node}, command...)...)
	check(t, "on "+node, err)
	return output
}
