//go:build engines

package engines

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/tests/e2e/harness"
)

const (
	enginePort    = harness.EnginePort
	startPatience = 10 * time.Minute

	instructModel = "SmolLM2-135M-Instruct"
	// baseModel has the same shape and tokenizer, and other weights.
	baseModel = "SmolLM2-135M"
)

// replica is an engine's Pod. It is told nothing of the cache but the label and the annotations.
type replica struct {
	server *server
	pod    corev1.Pod
	served bool
}

type replicaSpec struct {
	// source is the host's folder that is mounted at folder. Left out, it holds instructModel.
	source, folder string
	// model is what the engine is told to load, if that is not folder.
	model   string
	options string
	env     map[string]string
	// annotations are further ones, without the operator's prefix.
	annotations map[string]string
	// script, if set, starts the engine from sh -c. COMMAND stands for the engine's command line.
	script string
}

var usualReplica = replicaSpec{folder: "/models/a/weights"}

// but returns the usual replica with a change.
func but(change func(*replicaSpec)) replicaSpec {
	spec := usualReplica
	change(&spec)
	return spec
}

func installedModel(name string) string {
	return filepath.Join(os.Getenv("E2E_ENGINES"), "models", name)
}

func merged[V any](base, over map[string]V) map[string]V {
	all := map[string]V{}
	maps.Copy(all, base)
	maps.Copy(all, over)
	return all
}

// create does not wait for the engine, so that two can start at once.
func (s *server) create(t *testing.T, binding *harness.Binding, spec replicaSpec) *replica {
	t.Helper()
	installed, kernels := os.Getenv("E2E_ENGINES"), filepath.Join(env.Root, "tests/engines/runtime/kernels")
	pod := binding.Injected(env.ClientPod(binding.Namespace), s.annotation)
	pod.Name, pod.Spec.RestartPolicy = harness.UniqueName(s.venv), corev1.RestartPolicyNever
	for name, value := range spec.annotations {
		pod.Annotations[v1alpha1.GroupName+"/"+name] = value
	}

	container := &pod.Spec.Containers[0]
	container.Name, container.Image = "engine", os.Getenv("E2E_ENGINE_IMAGE")
	command := strings.Replace(s.command, "MODEL", cmp.Or(spec.model, spec.folder), 1) + " " + spec.options
	container.Command = strings.Fields(command)
	if spec.script != "" {
		container.Command = []string{"sh", "-c", strings.Replace(spec.script, "COMMAND", strings.ReplaceAll(command, " --", " \\\n  --"), 1), "--"}
	}
	variables := merged(merged(merged(commonEnv, s.env), spec.env), map[string]string{"PATH": filepath.Join(installed, s.venv, "bin") + ":/usr/bin:/bin", "PYTHONPATH": "/kernels"})
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		container.Env = append(container.Env, corev1.EnvVar{Name: name, Value: variables[name]})
	}
	// Without these, the engines learn their address by probing a public one.
	container.Env = append(container.Env, base.FieldEnv("VLLM_HOST_IP", "status.podIP"), base.FieldEnv("SGLANG_HOST_IP", "status.podIP"))

	mount := func(name, hostPath, mountPath string) {
		pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: hostPath}}})
		container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: mountPath, ReadOnly: true})
	}
	mount("engines", installed, installed)
	mount("kernels", kernels, "/kernels")
	mount("weights", cmp.Or(spec.source, installedModel(instructModel)), spec.folder)
	// Several ranks need more than a container's 64 MiB.
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: "shm", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: corev1.StorageMediumMemory}}})
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: "shm", MountPath: "/dev/shm"})
	return &replica{server: s, pod: env.CreatePod(t, pod)}
}

// pythonErrors finds causes, which the end of an engine's log rarely holds.
var pythonErrors = regexp.MustCompile(`\w*(Error|Exception): .*`)

var guardLines = regexp.MustCompile(`kvcache-guard: .*`)

func (r *replica) errors() string {
	return strings.Join(pythonErrors.FindAllString(env.Logs(r.pod), 10), "\n")
}

func (r *replica) waitServing(t *testing.T) *replica {
	t.Helper()
	harness.Within(t, startPatience, r.pod.Name+" to serve", func() error {
		r.pod = env.Refresh(t, r.pod)
		if phase := r.pod.Status.Phase; phase == corev1.PodFailed || phase == corev1.PodSucceeded {
			t.Fatalf("%s has exited:\n%s", r.pod.Name, r.errors())
		}
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		response, err := env.Request(ctx, r.pod, enginePort, http.MethodGet, "/v1/models", nil)
		if err == nil && response.Status != http.StatusOK {
			return errors.New(string(response.Body))
		}
		return err
	})
	if !r.served {
		t.Log(strings.Join(guardLines.FindAllString(env.Kubectl(t, "logs", "-n", r.pod.Namespace, r.pod.Name), -1), "\n"))
	}
	r.served = true
	return r
}

// complete makes one attempt, and fails on any status but 200.
func (r *replica) complete(t *testing.T, prompt string) completion {
	t.Helper()
	body, err := json.Marshal(r.server.request(prompt))
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	started := time.Now()
	response, err := env.Request(ctx, r.pod, enginePort, http.MethodPost, r.server.route, body)
	if err != nil || response.Status != http.StatusOK {
		t.Fatalf("%s answered %d %s: %v\n%s", r.pod.Name, response.Status, response.Body, err, r.errors())
	}
	answer, err := r.server.parse(response.Body)
	if err != nil {
		t.Fatal(err)
	}
	t.Logf("%s: %q, with %d of %d prompt tokens from the store, in %.1f s",
		r.pod.Name, answer.text, answer.cachedTokens, answer.promptTokens, time.Since(started).Seconds())
	return answer
}
