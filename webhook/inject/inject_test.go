package inject_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/engine"
	"github.com/kvcache-operator/kvcache-operator/render/running"
	"github.com/kvcache-operator/kvcache-operator/webhook/inject"
	"github.com/kvcache-operator/kvcache-operator/webhook/inject/guard"
)

var injectTarget = engine.Target{Address: "dram-leader.kvcache-store.svc:50051", Protocol: "tcp", Tenant: "qwen", BlockSize: 64, DType: "bfloat16", KeyScope: v1alpha1.KeyScopeDomain}

var tcpClientEnv = append(base.RPCTimeoutEnv(), []corev1.EnvVar{
	{Name: "MC_TCP_ENABLE_CONNECTION_POOL", Value: "1"},
	{Name: "MC_TCP_MAX_QUEUED_TRANSFERS_PER_PEER", Value: "1"},
	{Name: "MC_TCP_MAX_PENDING_ADMISSIONS_PER_PEER", Value: "65535"},
	{Name: "MC_TCP_ADMISSION_TIMEOUT_MS", Value: "20000"},
	{Name: "MC_TCP_PROGRESS_TIMEOUT_SEC", Value: "15"},
	{Name: "MC_TCP_STATUS_TIMEOUT_SEC", Value: "15"},
}...)

func guardEnv(settings string) []corev1.EnvVar {
	return append(slices.Clone(tcpClientEnv), corev1.EnvVar{Name: "PYTHONPATH", Value: guardDir}, corev1.EnvVar{Name: "KVCACHE_GUARD", Value: settings})
}

func enginePod(engine string, args ...string) *corev1.Pod {
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{v1alpha1.AnnotationEngine: engine}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "engine", Args: args}}},
	}
}

func engineAnnotated(pod *corev1.Pod, key, value string) *corev1.Pod {
	pod.Annotations[key] = value
	return pod
}

func engineWithEnv(pod *corev1.Pod, variable corev1.EnvVar) *corev1.Pod {
	pod.Spec.Containers[0].Env = append(pod.Spec.Containers[0].Env, variable)
	return pod
}

func engineWithSidecar(pod *corev1.Pod) *corev1.Pod {
	pod.Spec.Containers = append([]corev1.Container{{Name: "proxy"}}, pod.Spec.Containers...)
	return pod
}

func mustInject(t *testing.T, pod *corev1.Pod, target engine.Target) corev1.Container {
	t.Helper()
	if _, faults := inject.Pod(pod, target); len(faults) > 0 {
		t.Fatalf("refused: %v", faults)
	}
	return pod.Spec.Containers[len(pod.Spec.Containers)-1]
}

func TestInjectionGivesVLLMItsConnectorAndFile(t *testing.T) {
	pod := enginePod("VLLM", "qwen")
	got := mustInject(t, pod, injectTarget)
	want := corev1.Container{
		Name: "engine",
		Args: []string{
			"qwen", "--kv-transfer-config", `{"kv_connector":"MooncakeStoreConnector","kv_load_failure_policy":"recompute","kv_role":"kv_both"}`,
			"--block-size", "64", "--kv-cache-dtype", "bfloat16",
		},
		Env: append([]corev1.EnvVar{
			{Name: "MOONCAKE_CONFIG_PATH", Value: "/etc/kvcache-operator/mooncake.json"}, {Name: "PYTHONHASHSEED", Value: "0"},
		}, guardEnv(`{"keys":"Domain","stallSeconds":15,"hidesPath":true}`)...),
		VolumeMounts: []corev1.VolumeMount{{Name: pod.Spec.Volumes[0].Name, MountPath: "/etc/kvcache-operator", ReadOnly: true}},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("container (-want +got):\n%s", diff)
	}
	const file = `{"master_server_address":"` + guard.Lock + `dram-leader.kvcache-store.svc:50051","metadata_server":"P2PHANDSHAKE","mode":"standalone-store",` +
		`"global_segment_size":0,"local_buffer_size":134217728,"protocol":"tcp","device_name":"","tenant_id":"qwen"}`
	if got := pod.Annotations[engine.AnnotationConfig]; got != file {
		t.Errorf("the file is %s", got)
	}
}

func TestInjectionGivesSGLangAndGenericTheirVariables(t *testing.T) {
	for engine, c := range map[string]struct{ args, address, keys string }{
		"sglang":  {"serve --enable-hierarchical-cache --hicache-storage-backend mooncake --page-size 64 --kv-cache-dtype bfloat16", guard.Lock + injectTarget.Address, "Domain"},
		"generic": {"serve", injectTarget.Address, "Own"},
	} {
		want := append([]corev1.EnvVar{
			{Name: "MOONCAKE_MASTER", Value: c.address},
			{Name: "MOONCAKE_TE_META_DATA_SERVER", Value: "P2PHANDSHAKE"},
			{Name: "MOONCAKE_GLOBAL_SEGMENT_SIZE", Value: "0"},
			base.FieldEnv("MOONCAKE_LOCAL_HOSTNAME", "status.podIP"),
			{Name: "MOONCAKE_PROTOCOL", Value: "tcp"},
			{Name: "MOONCAKE_DEVICE"},
			{Name: "MOONCAKE_TENANT_ID", Value: "qwen"},
		}, guardEnv(`{"keys":"`+c.keys+`","stallSeconds":15,"hidesPath":true}`)...)
		got := mustInject(t, enginePod(engine, "serve"), injectTarget)
		if diff := cmp.Diff(want, got.Env); diff != "" || strings.Join(got.Args, " ") != c.args {
			t.Errorf("%s has %q and (-want +got):\n%s", engine, got.Args, diff)
		}
		own := engineWithEnv(enginePod(engine, "serve"), corev1.EnvVar{Name: "MOONCAKE_MASTER", Value: injectTarget.Address})
		if got := kubeletEnv(mustInject(t, own, injectTarget).Env)["MOONCAKE_MASTER"]; got != c.address {
			t.Errorf("%s, given the right address, has %s", engine, got)
		}
	}
}

func TestAPodsVariablesCanReferToTheInjectedOnes(t *testing.T) {
	pod := engineWithEnv(enginePod("Generic"), corev1.EnvVar{Name: "URL", Value: "store://$(MOONCAKE_MASTER)/"})
	if got := kubeletEnv(mustInject(t, pod, injectTarget).Env)["URL"]; got != "store://"+injectTarget.Address+"/" {
		t.Errorf("it is %s", got)
	}
}

func TestInjectionFollowsTheRole(t *testing.T) {
	for want, pod := range map[string]*corev1.Pod{
		"kv_producer": engineAnnotated(enginePod("vLLM", "qwen"), v1alpha1.AnnotationRole, "prefill"),
		"kv_consumer": engineAnnotated(enginePod("vLLM", "qwen"), v1alpha1.AnnotationRole, "Decode"),
		"decode --disaggregation-decode-enable-offload-kvcache --hicache-storage-backend": enginePod("SGLang", "--disaggregation-mode", "decode"),
	} {
		if got := strings.Join(mustInject(t, pod, injectTarget).Args, " "); !strings.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}

func TestInjectionLeavesOutATenantAndShapeThatAreNotThere(t *testing.T) {
	for _, name := range []string{"vLLM", "SGLang"} {
		pod := enginePod(name, "serve")
		mustInject(t, pod, engine.Target{Address: "store:50051", Protocol: "tcp", KeyScope: v1alpha1.KeyScopeDomain})
		for _, word := range []string{"tenant", "-size", "dtype"} {
			if strings.Contains(strings.ToLower(pod.Spec.String()+pod.Annotations[engine.AnnotationConfig]), word) {
				t.Errorf("%s got a %s: %s", name, word, &pod.Spec)
			}
		}
	}
}

func TestASecondInjectionChangesNothingEvenAfterASidecarIsAdded(t *testing.T) {
	for _, engine := range []string{"vLLM", "SGLang", "LMCache", "Generic"} {
		pod := enginePod(engine, "serve")
		mustInject(t, pod, injectTarget)
		once := engineWithSidecar(pod).DeepCopy()
		mustInject(t, pod, injectTarget)
		if diff := cmp.Diff(once, pod); diff != "" {
			t.Errorf("%s (-once +twice):\n%s", engine, diff)
		}
	}
}

func TestInjectionKeepsSettingsThatAgreeOrAreThePodsToChoose(t *testing.T) {
	const multi = `{"kv_connector":"MultiConnector","kv_role":"kv_both","kv_load_failure_policy":"fail","kv_connector_extra_config":{"connectors":[` +
		`{"kv_connector":"NixlConnector","kv_role":"kv_both"},{"kv_connector":"MooncakeStoreConnector","kv_role":"kv_both"}]}}`
	args := []string{"--block_size=64", "--kv-cache-dtype", "bfloat16", "--kv-transfer-config", multi}
	timeout := corev1.EnvVar{Name: "MC_RPC_TIMEOUT_MS", Value: "9000"}
	pod := engineWithEnv(engineWithEnv(enginePod("vLLM", args...), timeout), corev1.EnvVar{Name: "MOONCAKE_DEVICE", Value: "mlx5_1"})
	got := mustInject(t, pod, injectTarget)
	if !cmp.Equal(got.Args, args) || strings.Count(got.String(), timeout.Name) != 1 || !slices.Contains(got.Env, timeout) {
		t.Errorf("got %s", &got)
	}
	if file := pod.Annotations[engine.AnnotationConfig]; !strings.Contains(file, `"device_name":"mlx5_1"`) {
		t.Errorf("the file is %s", file)
	}
}

func TestInjectionAcceptsACommandThatPassesArgumentsOn(t *testing.T) {
	for _, args := range [][]string{
		{"sh", "-c", `exec vllm serve qwen "$@"`, "sh"},
		{"bash", "-euo", "pipefail", "-c", `vllm serve "${@}"`, "bash", "qwen"},
		{"bash", "start.sh", "-c"},
		{"python3", "-c", "import sys"},
	} {
		mustInject(t, enginePod("vLLM", args...), injectTarget)
	}
}

func TestInjectionRefusesWithTheFieldAndTheRemedy(t *testing.T) {
	env := func(engine, name, value string) *corev1.Pod {
		return engineWithEnv(enginePod(engine, "serve"), corev1.EnvVar{Name: name, Value: value})
	}
	takenVolume, takenMount := enginePod("vLLM", "qwen"), enginePod("vLLM", "qwen")
	takenVolume.Spec.Volumes = []corev1.Volume{{Name: "kvcache-operator-config"}}
	takenMount.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "mine", MountPath: "/etc/kvcache-operator/"}}
	for _, c := range []struct {
		pod  *corev1.Pod
		want string
	}{
		{enginePod(""), "/engine]: Required value: set it to one of vLLM, SGLang, LMCache, vLLM-Ascend, Generic"},
		{enginePod("TensorRT"), `/engine]: Unsupported value: "TensorRT"`},
		{engineAnnotated(enginePod("vLLM"), v1alpha1.AnnotationRole, "both"), `/role]: Unsupported value: "both"`},
		{engineWithSidecar(enginePod("Generic")), "name the engine's, one of proxy, engine"},
		{engineAnnotated(enginePod("Generic"), v1alpha1.AnnotationContainer, "main"), `/container]: Unsupported value: "main"`},
		{enginePod("vLLM"), "would replace the image's default"},
		{engineAnnotated(enginePod("vLLM", "qwen"), v1alpha1.AnnotationArguments, "none"), `/arguments]: Unsupported value: "none"`},
		{enginePod("vLLM", "/bin/sh", "-c", "/opt/start.sh"), "args[2]: Invalid value: no command of the script starts vLLM"},
		{enginePod("vLLM", "sh", "-c", `eval "vllm serve m $@ | tee log"`, "sh"), "arguments: Skip"},
		{enginePod("vLLM", "sh", "-c", `sh -c "vllm serve m $@"`, "sh"), "arguments: Skip"},
		{enginePod("vLLM", "python3", "-uI", "-m", "vllm.entrypoints.openai.api_server"), "Python does not load the guard"},
		{enginePod("SGLang", "sh", "-c", "python -E -m sglang.launch_server"), "Python does not load the guard"},
		{enginePod("vLLM", "m", "--dtype", "half"), `"--dtype half": the Binding's domain.dtype is bfloat16`},
		{enginePod("SGLang", "--dtype=float32"), "domain.dtype is bfloat16"},
		{enginePod("SGLang", "--enable-lmcache"), "beside the hierarchical cache"},
		{enginePod("vLLM", "m", "--enable-sleep-mode"), "only on an RDMA backend"},
		{env("vLLM", "PYTORCH_CUDA_ALLOC_CONF", "max_split_size_mb:64,expandable_segments:True"), "--enable-cumem-allocator"},
		{enginePod("LMCache", "sh", "-c", "export PYTORCH_CUDA_ALLOC_CONF='expandable_segments:True'\nvllm serve m"), "PYTORCH_CUDA_ALLOC_CONF"},
		{enginePod("vLLM", "python3", "-m", "dynamo.vllm", "--is-prefill-worker"), "NixlConnector"},
		{enginePod("vLLM", "python3", "-m", "dynamo.vllm", "--disaggregation-mode=decode"), "NixlConnector"},
		{enginePod("vLLM", "python3", "-m", "dynamo.vllm", "--connector", "nixl"), "Dynamo refuses it"},
		{enginePod("vLLM", "python3", "-m", "dynamo.vllm", "--kv-transfer-config", `{"kv_connector":"PdConnector"}`), "arguments: Skip"},
		{enginePod("vLLM", "sh", "-c", "echo vllm serve qwen # \"$@\"", "sh"), "no command of the script starts vLLM"},
		{enginePod("vLLM", "sh", "-c", `/opt/start.sh "$@"`), "no command of the script starts vLLM"},
		{enginePod("vLLM", "sh", "-c", "if true; then vllm serve"), "the script cannot be parsed: 1:1"},
		{enginePod("vLLM", "sh", "-c", strings.Repeat("(", 100_000)), "nesting is deeper"},
		{enginePod("vLLM", "sh", "-c", "vllm serve qwen #"+strings.Repeat("x", 128<<10)), "longer than the 128 KiB"},
		{enginePod("vLLM", "sh", "-c"), "has no script"},
		{enginePod("vLLM", "python3", "-m", "sglang.launch_server"), `/engine]: Invalid value: "vLLM": the container starts SGLang`},
		{enginePod("SGLang", "tini", "--", "bash", "-lc", "exec vllm serve qwen"), "the container starts vLLM"},
		{enginePod("vLLM", "sh", "-c", `vllm serve qwen "$@" --block-size 16`, "sh"), `args[2]: Invalid value: "--block-size 16"`},
		{enginePod("vLLM", "sh", "-c", `vllm serve "$@"`, "sh", "--block-size", "16"), `args[4]: Invalid value: "--block-size 16"`},
		{enginePod("vLLM", "sh", "-c", "B='--block-size 16'\nvllm serve qwen $B"), "the Binding needs 64"},
		{engineWithEnv(enginePod("vLLM", "--block-size", "$(B)"), corev1.EnvVar{Name: "B", Value: "16"}), `"--block-size 16"`},
		{engineWithEnv(enginePod("vLLM", "sh", "-c", "vllm serve --block-size ${B}"), corev1.EnvVar{Name: "B", Value: "16"}), `"--block-size 16"`},
		{enginePod("vLLM", "--block-size=16"), `args[0]: Invalid value: "--block-size 16": the Binding needs 64`},
		{enginePod("vLLM", "--kv_cache_dtype", "auto"), "the Binding needs bfloat16"},
		{enginePod("vLLM", "--kv-transfer-config", "$(CONFIG)"), `"--kv-transfer-config $(CONFIG)": the store's connector cannot be added`},
		{enginePod("vLLM", "--kv-transfer-config", `{"kv_connector":"AscendStoreConnector"}`), "set the engine annotation"},
		{engineAnnotated(enginePod("vLLM", "--kv-transfer-config", ownStore), v1alpha1.AnnotationRole, "Decode"), "needs kv_role kv_consumer"},
		{enginePod("SGLang", "--enable-unified-cache-external-linker"), "beside the hierarchical cache"},
		{env("LMCache", "MOONCAKE_CONFIG_PATH", "/mine.json"), "instead of the injected variables"},
		{env("LMCache", "LMCACHE_REMOTE_URL", "redis://cache:6379"), "the Binding needs mooncakestore://"},
		{env("LMCache", "LMCACHE_EXTRA_CONFIG", "a: b"), "literal JSON object"},
		{enginePod("LMCache", "--kv-transfer-config", `{"kv_connector":"LMCacheConnectorV1","kv_connector_extra_config":{"lmcache.remote_url":"a"}}`), "lmcache.remote_url"},
		{enginePod("vLLM", "--kv-transfer-config.kv_role=kv_both"), "one JSON value"},
		{enginePod("vLLM", "--kv-offloading-size", "8"), "replace the store's connector"},
		{env("vLLM", "MOONCAKE_CONFIG_PATH", "/mine.json"), "env[0]"},
		{takenVolume, "spec.volumes[0].name"},
		{takenMount, "volumeMounts[0].mountPath"},
		{enginePod("SGLang", "--hicache-storage-backend", "file"), "the Binding needs mooncake"},
		{enginePod("SGLang", "--disable-radix-cache"), "radix cache"},
		{enginePod("SGLang", `--hicache-storage-backend-extra-config={"master_server_address":"a:1"}`), "ignore the injected"},
		{engineAnnotated(enginePod("SGLang", "serve"), v1alpha1.AnnotationRole, "Decode"), "--disaggregation-mode decode"},
		{env("SGLang", "SGLANG_HICACHE_MOONCAKE_CONFIG_PATH", "/mine.json"), "ignore the injected"},
		{env("Generic", "MOONCAKE_TENANT_ID", "other"), `"MOONCAKE_TENANT_ID=other": the Binding needs qwen`},
		{env("Generic", "MOONCAKE_LOCAL_HOSTNAME", "localhost"), "status.podIP"},
		{env("Generic", "MOONCAKE_CONFIG_PATH", "/mine.json"), "instead of the injected variables"},
	} {
		_, faults := inject.Pod(c.pod, injectTarget)
		if len(faults) != 1 || !strings.Contains(faults[0].Error(), c.want) {
			t.Errorf("got %v, want one fault with %q", faults, c.want)
		}
	}
}

func TestAnEngineTargetFollowsTheBackend(t *testing.T) {
	backend := &v1alpha1.KVCacheBackend{ObjectMeta: metav1.ObjectMeta{Name: "dram"}}
	backend.Spec.Connection.Managed = &v1alpha1.Managed{
		Leader:  &v1alpha1.Leader{MultiTenancy: new(false)},
		Members: []v1alpha1.MemberGroup{{Transport: &v1alpha1.Transport{Protocol: v1alpha1.ProtocolRDMA}}},
	}
	got := engine.TargetOf(base.DefaultConfig(), backend, running.Store{})
	if want := (engine.Target{Address: injectTarget.Address, Protocol: "rdma"}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
