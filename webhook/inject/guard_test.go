package inject_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/engine"
	"github.com/kvcache-operator/kvcache-operator/render/running"
	"github.com/kvcache-operator/kvcache-operator/webhook/inject"
	"github.com/kvcache-operator/kvcache-operator/webhook/inject/guard"
)

const guardDir = "/etc/kvcache-operator/guard"

func guardSettings(t *testing.T, container corev1.Container) (settings guard.Settings) {
	t.Helper()
	if err := json.Unmarshal([]byte(kubeletEnv(container.Env)[guard.EnvSettings]), &settings); err != nil {
		t.Fatal(err)
	}
	return settings
}

func commandPod(engine string, command ...string) *corev1.Pod {
	pod := enginePod(engine)
	pod.Spec.Containers[0].Command = command
	return pod
}

func TestEveryEngineGetsTheGuardsFilesAndItsSettings(t *testing.T) {
	const revision = `"; $(POD) $$ '`
	for name, keys := range map[string]v1alpha1.KeyScope{"vLLM": "Model", "SGLang": "Model", "LMCache": "Model", "Generic": "Own"} {
		pod := engineAnnotated(enginePod(name, "serve"), v1alpha1.AnnotationModelRevision, revision)
		pod.Annotations[guard.AnnotationPrefix+"gone.py"] = "from another release"
		settings := guardSettings(t, mustInject(t, pod, engine.Target{}))
		if settings.Keys != keys || (settings.Revision == revision) != (keys == "Model") || pod.Annotations[guard.AnnotationPrefix+"gone.py"] != "" {
			t.Errorf("%s is told %+v", name, settings)
		}
		projected := map[string]string{}
		for _, item := range pod.Spec.Volumes[0].DownwardAPI.Items {
			projected[item.Path] = pod.Annotations[strings.Split(item.FieldRef.FieldPath, "'")[1]]
		}
		for _, path := range []string{"sitecustomize.py", "kvcache_guard/__init__.py", "kvcache_guard/client.py"} {
			if source, err := os.ReadFile("guard/python/" + path); err != nil || projected["guard/"+path] != string(source) {
				t.Errorf("%s lacks %s: %v", name, path, err)
			}
		}
	}
}

func TestAClientOutwaitsTheLeadersPatienceWithAMember(t *testing.T) {
	for flag, want := range map[string]int{"-v=1": 15, "-client_ttl=3": 15, "--client-ttl=25": 30, "-client_ttl=900": 35} {
		backend := &v1alpha1.KVCacheBackend{}
		backend.Spec.Connection.Managed = &v1alpha1.Managed{Leader: &v1alpha1.Leader{}}
		backend.Leader().ExtraArgs = []string{flag}
		container := mustInject(t, enginePod("Generic"), engine.TargetOf(base.DefaultConfig(), backend, running.Store{}))
		if got := guardSettings(t, container).StallSeconds; got != want {
			t.Errorf("under %s it waits %d s, want %d", flag, got, want)
		}
	}
}

// searchPath starts a container whose image has a PYTHONPATH, and returns the one that its engine gets.
func searchPath(t *testing.T, container corev1.Container, fromImage string) (path, logged string) {
	t.Helper()
	dir, env := t.TempDir(), kubeletEnv(container.Env)
	// The kubelet makes an empty file of a missing annotation.
	for name, text := range map[string]string{"vllm": "#!/bin/sh\nprintf %s \"$PYTHONPATH\"\n", "sitecustomize.py": ""} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	var line []string
	for _, word := range slices.Concat(container.Command, container.Args) {
		line = append(line, strings.ReplaceAll(kubeletExpand(word, env), guardDir+"/", dir+"/"))
	}
	if len(container.Command) == 0 {
		line = append([]string{filepath.Join(dir, "vllm")}, line...)
	}
	var stderr strings.Builder
	command := exec.Command(line[0], line[1:]...)
	command.Env, command.Stderr = append(os.Environ(), "PATH="+dir+":"+os.Getenv("PATH"), "PYTHONPATH="+fromImage), &stderr
	for name, value := range env {
		command.Env = append(command.Env, name+"="+value)
	}
	printed, err := command.Output()
	if err != nil {
		t.Fatalf("%q: %v: %s", line, err, &stderr)
	}
	return strings.ReplaceAll(string(printed), guardDir, "GUARD"), stderr.String()
}

func TestTheGuardComesFirstOnASearchPathThatIsKept(t *testing.T) {
	script := func(text string) *corev1.Pod { return commandPod("vLLM", "sh", "-c", text) }
	own := func(variable corev1.EnvVar) *corev1.Pod {
		return engineWithEnv(commandPod("vLLM", "env", "vllm", "serve"), variable)
	}
	for _, c := range []struct {
		pod             *corev1.Pod
		fromImage, want string
	}{
		{commandPod("vLLM", "vllm", "serve", "m"), "/image", "GUARD:/image"},
		{commandPod("vLLM", "vllm", "serve", "m"), "", "GUARD"},
		{commandPod("Generic", "python3", "-c", "import os; print(end=os.environ['PYTHONPATH'])"), "/image", "GUARD:/image"},
		{commandPod("vLLM", "env", "PYTHONPATH=/app", "vllm", "serve"), "/image", "GUARD:/app"},
		{script("vllm serve m"), "/image", "GUARD:/image"},
		{script("export PYTHONPATH=/app; vllm serve m"), "/image", "GUARD:/app"},
		{script(`PYTHONPATH="/my app" vllm serve m`), "/image", "GUARD:/my app"},
		{script("exec env A=1 PYTHONPATH=/app vllm serve m"), "/image", "GUARD:/app"},
		{script(`export PYTHONPATH=""; vllm serve m`), "/image", "GUARD"},
		{script(`export PYTHONPATH="${PYTHONPATH}:/app"; vllm serve m`), "/image", "GUARD:/image:/app"},
		{own(corev1.EnvVar{Name: "PYTHONPATH", Value: "/app"}), "/image", "GUARD:/app"},
		{own(corev1.EnvVar{Name: "PYTHONPATH", ValueFrom: &corev1.EnvVarSource{}}), "/image", "GUARD:<KVCACHE_OWN_PYTHONPATH>"},
		// These cannot keep the image's.
		{enginePod("vLLM", "m"), "/image", "GUARD"},
		{commandPod("Generic", "env", "vllm"), "/image", "GUARD"},
	} {
		given := c.pod.Spec.Containers[0].Command
		mustInject(t, c.pod, injectTarget)
		once := c.pod.DeepCopy()
		container := mustInject(t, c.pod, injectTarget)
		if diff := cmp.Diff(once, c.pod); diff != "" {
			t.Errorf("%q changed when injected again:\n%s", given, diff)
		}
		if got, _ := searchPath(t, container, c.fromImage); got != c.want {
			t.Errorf("%q has %q, want %q", given, got, c.want)
		}
	}
}

func TestACopyWithoutItsAnnotationsSaysWhatIsMissing(t *testing.T) {
	for _, pod := range []*corev1.Pod{commandPod("vLLM", "vllm", "serve"), commandPod("Generic", "python3", "-c", "pass")} {
		if _, logged := searchPath(t, mustInject(t, pod, injectTarget), ""); !strings.Contains(logged, "--keep-annotations") {
			t.Errorf("it logged %q", logged)
		}
	}
}

func TestTheGuardAddsTheConnectorWhereTheEnginesOwnIsOutOfSight(t *testing.T) {
	const own = `'{"kv_connector":"NixlConnector","kv_role":"kv_both"}'`
	prefill := func(pod *corev1.Pod) *corev1.Pod { return engineAnnotated(pod, v1alpha1.AnnotationRole, "Prefill") }
	for _, pod := range []*corev1.Pod{
		enginePod("vLLM", "bash", "-c", "--", "ulimit -n 4096; ray start --head --block"),
		enginePod("vLLM", "ray", "start", "--block"),
		enginePod("vLLM", "bash", "-c", `A=(--port 1); A+=(--kv-transfer-config `+own+`); exec vllm serve m "${A[@]}"`),
		enginePod("vLLM", "sh", "-c", `if x; then A="--kv_transfer_config `+own+`"; fi; eval "vllm serve m --enforce-eager $A"`),
		prefill(enginePod("vLLM", "m", "--config", "prefill.yaml")),
		prefill(enginePod("vLLM", "sh", "-c", "vllm serve m $FROM_A_CONFIGMAP")),
	} {
		count := func() int { return strings.Count(strings.Join(pod.Spec.Containers[0].Args, " "), "transfer") }
		before := count()
		for range 2 {
			if _, faults := inject.Pod(pod, injectTarget); len(faults) > 0 {
				t.Fatal(faults)
			}
		}
		if connector := guardSettings(t, pod.Spec.Containers[0]).Connector; count() != before || !strings.Contains(string(connector), "MooncakeStoreConnector") {
			t.Errorf("%q has the guard add %s", pod.Spec.Containers[0].Args, connector)
		}
	}
	if connector := guardSettings(t, mustInject(t, enginePod("vLLM", "m"), injectTarget)).Connector; connector != nil {
		t.Errorf("an ordinary Pod has the guard add %s", connector)
	}
}
