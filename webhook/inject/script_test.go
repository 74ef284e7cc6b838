package inject_test

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	"pgregory.net/rapid"

	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/webhook/inject"
)

var kubeletReference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// kubeletExpand follows the documented rules of a container's command, args and env.
func kubeletExpand(text string, env map[string]string) string {
	return kubeletReference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		if value, defined := env[match[2:len(match)-1]]; defined {
			return value
		}
		return match
	})
}

// kubeletEnv gives a variable that comes from elsewhere its own name, in angle brackets.
func kubeletEnv(variables []corev1.EnvVar) map[string]string {
	env := map[string]string{}
	for _, variable := range variables {
		env[variable.Name] = kubeletExpand(variable.Value, env)
		if variable.ValueFrom != nil {
			env[variable.Name] = "<" + variable.Name + ">"
		}
	}
	return env
}

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

// recorder is a folder of programs that only log their name and arguments.
type recorder string

func newRecorder(t *testing.T) recorder {
	dir := t.TempDir()
	for _, name := range []string{"vllm", "python3", "ray", "pkill"} {
		program := "#!/bin/sh\nprintf '%s\\0' \"${0##*/}\" \"$@\" END >>\"$CALLS\"\n"
		if err := os.WriteFile(filepath.Join(dir, name), []byte(program), 0o700); err != nil {
			t.Fatal(err)
		}
	}
	return recorder(dir)
}

// run starts a container's command line as the kubelet would, and returns the calls and the output.
func (r recorder) run(t failer, container corev1.Container) (calls [][]string, output string) {
	t.Helper()
	env, log := kubeletEnv(container.Env), filepath.Join(string(r), "calls")
	var line []string
	for _, word := range slices.Concat(container.Command, container.Args) {
		line = append(line, kubeletExpand(word, env))
	}
	command := exec.Command(line[0], line[1:]...)
	command.Dir, command.Env = string(r), []string{"PATH=" + string(r) + ":/usr/bin:/bin", "CALLS=" + log}
	for name, value := range env {
		command.Env = append(command.Env, name+"="+value)
	}
	_ = os.Remove(log)
	printed, err := command.CombinedOutput()
	logged, _ := os.ReadFile(log)
	if err != nil || len(logged) == 0 {
		t.Fatalf("%q started nothing, or failed: %v\n%s", line, err, printed)
	}
	for call := range bytes.SplitSeq(bytes.TrimSuffix(logged, []byte("\x00END\x00")), []byte("\x00END\x00")) {
		calls = append(calls, strings.Split(string(call), "\x00"))
	}
	return calls, string(printed)
}

var injectedOptions = []string{
	"--kv-transfer-config", `{"kv_connector":"MooncakeStoreConnector","kv_load_failure_policy":"recompute","kv_role":"kv_both"}`,
	"--block-size", "64", "--kv-cache-dtype", "bfloat16",
}

func scriptPod(line ...string) *corev1.Pod {
	pod := enginePod("vLLM", line...)
	pod.Spec.Containers[0].Env = []corev1.EnvVar{
		{Name: "MODEL", Value: "org/model"}, {Name: "EMPTY"}, {Name: "SERVE", Value: "vllm serve $(MODEL) | cat; echo '$$'"},
		base.FieldEnv("POD", "metadata.name"),
	}
	return pod
}

// requireOptionsArrive runs a command line before and after injection. The engine's calls must gain the
// options, and all else must stay, also when the Pod is injected again.
func (r recorder) requireOptionsArrive(t failer, line ...string) corev1.Container {
	t.Helper()
	pod := scriptPod(slices.Clone(line)...)
	want, wantOutput := r.run(t, pod.Spec.Containers[0])
	for i, call := range want {
		if call[0] == "vllm" && call[1] == "serve" || call[0] == "python3" && slices.Contains(call, "vllm.entrypoints.openai.api_server") {
			want[i] = append(call, injectedOptions...)
		}
	}
	for range 2 {
		if _, faults := inject.Pod(pod, injectTarget); len(faults) > 0 {
			t.Fatalf("%q was refused: %v", line, faults)
		}
	}
	got, output := r.run(t, pod.Spec.Containers[0])
	if diff := cmp.Diff(want, got); diff != "" || output != wantOutput {
		t.Fatalf("%q printed %q for %q, and called (-want +got):\n%s", pod.Spec.Containers[0].Args, output, wantOutput, diff)
	}
	return pod.Spec.Containers[0]
}

func TestEachCommandOfAScriptThatStartsTheEngineGetsTheOptions(t *testing.T) {
	r := newRecorder(t)
	for _, script := range []string{
		"vllm serve m",
		"set -e\n# vllm serve in a comment, and \"$@\"\nexec vllm serve m \\\n  --port 8000 \\\n  --api-key 'a b' # last\n",
		"vllm serve m \\\n",
		"ray start --head --port=$(echo 1) 2>/dev/null; ray status && python3 -u -m vllm.entrypoints.openai.api_server --model $(MODEL)",
		"A=1 env -u B C=2 nohup vllm serve \"$MODEL\" 2>&1 | cat >out",
		"if [ -n \"$MODEL\" ]; then vllm serve a; else vllm serve b; fi; case x in x) vllm serve c;; esac",
		"for m in a b; do (vllm serve $m); done; start() { vllm serve \"$@\"; }; start d",
		"vllm serve m >log 2>&1 &\nwait",
		"echo vllm serve m; pkill -f vllm serve; vllm bench serve; cat <<E\nvllm serve n\nE\nvllm serve m <<E\ninput\nE",
		"echo '$$(MODEL) ü' $$MODEL$(EMPTY); vllm serve $(MODEL)$(EMPTY)",
		"$(SERVE)",
		"PYTHON=python3; $PYTHON -m vllm.entrypoints.openai.api_server --served-model-name '$(POD)'",
	} {
		for _, shell := range []string{"sh", "bash"} {
			got := r.requireOptionsArrive(t, shell, "-c", script).Args[2]
			added := " --kv-transfer-config '" + injectedOptions[1] + "' --block-size 64 --kv-cache-dtype bfloat16"
			if rest := strings.ReplaceAll(got, added, ""); rest != script && script != "$(SERVE)" {
				t.Errorf("other bytes changed: %q", got)
			}
		}
	}
	r.requireOptionsArrive(t, "bash", "-euo", "pipefail", "-c", `args=(--port 1); [[ -n $1 ]] && vllm serve "$@" "${args[@]}"`, "bash", "m")
	r.requireOptionsArrive(t, "bash", "-c", "eval \"exec vllm serve /mnt/models \\\n ${UNSET} \\\n $@\"", "--", "--api-key", "'a b'")
	r.requireOptionsArrive(t, "bash", "-c", `eval 'vllm serve "$@"'`, "--", "a b")
	r.requireOptionsArrive(t, "sh", "-c", `X='--port 1'; eval "cd . && vllm serve $MODEL --api-key 'a b' $X" 2>&1`)
	r.requireOptionsArrive(t, "env", "sh", "-ec", `exec "$@"`, "sh", "vllm", "serve", "m")
	r.requireOptionsArrive(t, "sh", "-c", `start=vllm; shift; $start "$@"`, "sh", "dropped", "serve", "m")
}

func TestAScriptsOwnConnectorKeepsItsVariablesAndItsText(t *testing.T) {
	r := newRecorder(t)
	const head = `{"kv_connector":"NixlConnector","kv_role":"kv_both","name":"`
	for _, words := range []string{
		`--kv-transfer-config '` + head + `$(POD)"}'`,
		`--kv-transfer-config='` + head + `'"$POD"'"}'`,
		`--kv-transfer-config "` + strings.ReplaceAll(head, `"`, `\"`) + `$(whoami) $(echo a) ${POD}\"}"`,
		`--kv-transfer-config '` + head + "$$(MODEL) $HOME `id` it'\\''s <&>" + `"}'`,
		`$OPTIONS`,
		`"$@"`,
		`; eval "vllm serve m --kv-transfer-config '` + strings.ReplaceAll(head, `"`, `\"`) + `$POD\"}'"`,
	} {
		pod := scriptPod("sh", "-c", strings.TrimPrefix("vllm serve m "+words, "vllm serve m ; "), "sh", "--kv-transfer-config", head+`$(POD)"}`)
		engineWithEnv(pod, corev1.EnvVar{Name: "OPTIONS", Value: "--kv-transfer-config " + head + `a"}`})
		lastConfig := func() string {
			calls, _ := r.run(t, pod.Spec.Containers[0])
			line := strings.ReplaceAll(strings.Join(calls[0], "\x00"), "-config=", "-config\x00")
			return strings.Split(line[strings.LastIndex(line, "-config\x00"):], "\x00")[1]
		}
		own := lastConfig()
		mustInject(t, pod, injectTarget)
		outer := strings.Replace(own, `"NixlConnector"`, `"MultiConnector","kv_load_failure_policy":"recompute"`, 1)
		requireJSON(t, lastConfig(), fmt.Sprintf(`%s,"kv_connector_extra_config":{"connectors":[%s,%s]}}`, strings.TrimSuffix(outer, "}"), own, ownStore))
	}
}

func TestVariablesThatStandForGigabytesCountAsUnknown(t *testing.T) {
	pod := enginePod("vLLM", "sh", "-c", `vllm serve $V40 "$@"; `+strings.Repeat(`: "$@";`, 5000), "sh", "$(V15)")
	engineWithEnv(pod, corev1.EnvVar{Name: "V0", Value: "x "})
	for i := 1; i <= 40; i++ {
		engineWithEnv(pod, corev1.EnvVar{Name: fmt.Sprint("V", i), Value: fmt.Sprintf("$(V%d)$(V%[1]d)", i-1)})
	}
	if warnings, faults := inject.Pod(pod, modelTarget); len(faults) > 0 || !strings.Contains(strings.Join(warnings, ""), "holds a --kv-transfer-config") {
		t.Errorf("got %q and %v", warnings, faults)
	}
}

func drawStatement(t *rapid.T, depth int) string {
	pick := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "choice") }
	if depth > 0 && rapid.Bool().Draw(t, "compound") {
		return fmt.Sprintf(pick("{ %s; } && %s", "{ %s\n%s\n}", "if true; then %s; else %s; fi", "if false\nthen %s\nelse %s\nfi",
			"( %s; %s ) | cat", "for i in 1 2; do %s; %s; done", "case a in a) %s;; b) %s;; esac", "{ %s # vllm serve 'x\n%s; }"),
			drawStatement(t, depth-1), drawStatement(t, depth-1))
	}
	command := pick("", "A=1 ", "env B='x y' ", "command ") +
		pick("vllm serve", `"vllm" 'serve'`, "python3 -m vllm.entrypoints.openai.api_server", "ray start", "echo vllm serve")
	for range rapid.IntRange(0, 4).Draw(t, "words") {
		command += pick(" ", "\t", " \\\n  ") + pick("m", "'a b'", `"$MODEL"`, "$(MODEL)", "$(EMPTY)", "$EMPTY", "$$MODEL", `a\ b`, "'$$$$'",
			"'#;|'", "é", "$(echo x)", "`echo y`", `"$(POD)"`, "--port=1", `"$@"`, "2>&1", "${X:-d}", `"a\"b"`, "'new\nline'")
	}
	return command
}

func TestAnyScriptRunsAsBeforeButForTheOptions(t *testing.T) {
	r := newRecorder(t)
	property := rapid.Custom(func(t *rapid.T) string { return drawStatement(t, 3) + "\nvllm serve last" })
	for seed := range 150 {
		r.requireOptionsArrive(t, []string{"sh", "bash"}[seed%2], "-c", property.Example(seed), "sh", "forwarded")
	}
}

// FuzzInjectScript runs nothing, since its scripts are arbitrary.
func FuzzInjectScript(f *testing.F) {
	for _, script := range []string{
		"exec vllm serve $(MODEL) \\\n --port 1 # \"$@\"", "$(SERVE)", `A=b; vllm serve "$A" "$@" | cat`, "echo '$('; vllm serve m; (x)",
		`vllm serve --kv-transfer-config '{"kv_connector":"N","a":"$(POD)'"$B"'"}'`, "python -m sglang.launch_server --model m",
		`PYTHONPATH=/app eval "exec vllm serve $X $@"`,
	} {
		f.Add(script, "word")
	}
	f.Fuzz(func(t *testing.T, script, word string) {
		for _, engine := range []string{"vLLM", "SGLang"} {
			pod := engineAnnotated(scriptPod("sh", "-c", script, "sh", word), "kvcache-operator.io/engine", engine)
			if _, faults := inject.Pod(pod, modelTarget); len(faults) > 0 {
				continue
			}
			once := pod.DeepCopy()
			if _, faults := inject.Pod(pod, modelTarget); len(faults) > 0 || !cmp.Equal(once, pod) {
				t.Fatalf("a second injection of %q gave %v and %q", once.Spec.Containers[0].Args, faults, pod.Spec.Containers[0].Args)
			}
		}
	})
}
