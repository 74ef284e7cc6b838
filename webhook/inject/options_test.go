package inject_test

import (
	"encoding/json"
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

const ownStore = `{"kv_connector":"MooncakeStoreConnector","kv_role":"kv_both"}`

func targetWith(change func(*engine.Target)) engine.Target {
	target := injectTarget
	change(&target)
	return target
}

var (
	modelTarget  = targetWith(func(t *engine.Target) { t.KeyScope, t.BlockSize, t.DType = v1alpha1.KeyScopeModel, 0, "" })
	ascendTarget = targetWith(func(t *engine.Target) { t.Protocol, t.Tenant = "ascend", "default" })
)

func valueOf(args []string, option string) string {
	if i := slices.Index(args, option); i >= 0 {
		return args[i+1]
	}
	return ""
}

func requireJSON(t *testing.T, got, want string) {
	t.Helper()
	var values [2]any
	for i, text := range []string{want, got} {
		if err := json.Unmarshal([]byte(text), &values[i]); err != nil {
			t.Fatalf("%v: %s", err, text)
		}
	}
	if diff := cmp.Diff(values[0], values[1]); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestAPodsOwnConnectorIsKeptBesideTheStore(t *testing.T) {
	multi := func(outer string, connectors ...string) string {
		return `{"kv_connector":"MultiConnector",` + outer + `,"kv_connector_extra_config":{"connectors":[` + strings.Join(connectors, ",") + `]}}`
	}
	const (
		nixl      = `{"kv_connector":"NixlConnector","kv_role":"kv_both"}`
		lmCache   = `{"kv_connector":"LMCacheConnectorV1","kv_role":"kv_both"}`
		recompute = `"kv_role":"kv_both","kv_load_failure_policy":"recompute"`
	)
	for given, want := range map[string]string{
		nixl:                               multi(recompute, nixl, ownStore),
		multi(`"kv_role":"kv_both"`, nixl): multi(recompute, nixl, ownStore),
		lmCache:                            multi(`"kv_role":"kv_both"`, lmCache, ownStore),
		ownStore:                           `{"kv_connector":"MooncakeStoreConnector",` + recompute + `}`,
		`{"kv_connector":"Mine","kv_role":"kv_producer","engine_id":"p","kv_load_failure_policy":"fail","kv_connector_module_path":"m","kv_connector_extra_config":{"n":1}}`: multi(
			`"kv_role":"kv_producer","engine_id":"p","kv_load_failure_policy":"fail"`,
			`{"kv_connector":"Mine","kv_role":"kv_producer","kv_connector_module_path":"m","kv_connector_extra_config":{"n":1}}`, ownStore),
	} {
		args := mustInject(t, enginePod("vLLM", "qwen", "--kv-transfer-config", given), injectTarget).Args
		if strings.Count(strings.Join(args, " "), "--kv-transfer-config") != 1 {
			t.Errorf("the option is repeated in %q", args)
		}
		requireJSON(t, valueOf(args, "--kv-transfer-config"), want)
	}
}

func TestSGLangGetsAPageSizeOnlyWhereItsKeysNameIt(t *testing.T) {
	for scope, want := range map[v1alpha1.KeyScope]string{"": "64", v1alpha1.KeyScopeModel: "64", v1alpha1.KeyScopeDomain: ""} {
		if args := mustInject(t, enginePod("SGLang", "--model", "m"), engine.Target{KeyScope: scope}).Args; valueOf(args, "--page-size") != want {
			t.Errorf("under %q it has %q", scope, args)
		}
	}
}

func TestSkipGivesTheFileAndVariablesAlone(t *testing.T) {
	for _, args := range [][]string{nil, {"sh", "-c", "ray start --block"}, {"vllm", "serve", "qwen"}, {"sh", "-c", "(("}} {
		pod := engineAnnotated(enginePod("vLLM", args...), v1alpha1.AnnotationArguments, "skip")
		want := mustInject(t, enginePod("vLLM", "qwen"), injectTarget)
		want.Args = args
		if diff := cmp.Diff(want, mustInject(t, pod, injectTarget)); diff != "" {
			t.Errorf("%q (-want +got):\n%s", args, diff)
		}
	}
	if got := mustInject(t, enginePod("vLLM", "ray", "start", "--block"), injectTarget); len(got.Args) != 3 || len(got.VolumeMounts) != 1 {
		t.Errorf("a Ray worker got %s", &got)
	}
}

func TestVLLMSplitsItsLoadsForADiskTier(t *testing.T) {
	backend := &v1alpha1.KVCacheBackend{}
	backend.Spec.Connection.Managed = &v1alpha1.Managed{Members: []v1alpha1.MemberGroup{{LocalDisks: []v1alpha1.LocalDisk{{Path: "/mnt/cache"}}}}}
	pod := enginePod("vLLM", "qwen")
	mustInject(t, pod, engine.TargetOf(base.DefaultConfig(), backend, running.Store{}))
	if file := pod.Annotations[engine.AnnotationConfig]; !strings.Contains(file, `"enable_offload":true`) {
		t.Errorf("the file is %s", file)
	}
}

func TestAHostNetworkPodResolvesTheLeadersService(t *testing.T) {
	external := targetWith(func(t *engine.Target) { t.Address = "store.example:50051" })
	for _, c := range []struct {
		target      engine.Target
		given, want corev1.DNSPolicy
	}{
		{injectTarget, "", corev1.DNSClusterFirstWithHostNet},
		{injectTarget, corev1.DNSClusterFirst, corev1.DNSClusterFirstWithHostNet},
		{injectTarget, corev1.DNSNone, corev1.DNSNone},
		{external, corev1.DNSClusterFirst, corev1.DNSClusterFirst},
	} {
		pod := enginePod("Generic")
		pod.Spec.HostNetwork, pod.Spec.DNSPolicy = true, c.given
		if mustInject(t, pod, c.target); pod.Spec.DNSPolicy != c.want {
			t.Errorf("%q became %q for %s", c.given, pod.Spec.DNSPolicy, c.target.Address)
		}
	}
}

func TestLMCacheKeepsItsOwnSettingsBesideTheStores(t *testing.T) {
	pod := engineWithEnv(enginePod("lmcache", "qwen"), corev1.EnvVar{Name: "LMCACHE_EXTRA_CONFIG", Value: `{"save_chunk_meta":false}`})
	got := mustInject(t, pod, injectTarget)
	requireJSON(t, valueOf(got.Args, "--kv-transfer-config"), `{"kv_connector":"LMCacheConnectorV1","kv_role":"kv_both"}`)
	env := kubeletEnv(got.Env)
	requireJSON(t, env["LMCACHE_EXTRA_CONFIG"], `{"save_chunk_meta":false,"mooncake_master_server_addr":"`+guard.Lock+`dram-leader.kvcache-store.svc:50051",
		"mooncake_local_hostname":"<MOONCAKE_LOCAL_HOSTNAME>","mooncake_metadata_server":"P2PHANDSHAKE","mooncake_global_segment_size":0,
		"mooncake_local_buffer_size":134217728,"mooncake_protocol":"tcp","mooncake_tenant_id":"qwen"}`)
	if env["LMCACHE_REMOTE_URL"] != "mooncakestore://"+injectTarget.Address+"/" || env["PYTHONHASHSEED"] != "0" || env["MOONCAKE_CONFIG_PATH"] != "" {
		t.Errorf("its variables are %v", env)
	}
}

func TestAscendNeedsItsTransportAndGetsItsTenantInAnyRelease(t *testing.T) {
	pod := enginePod("vllm-ascend", "qwen")
	requireJSON(t, valueOf(mustInject(t, pod, ascendTarget).Args, "--kv-transfer-config"), `{"kv_connector":"AscendStoreConnector","kv_role":"kv_both"}`)
	if file := pod.Annotations[engine.AnnotationConfig]; !strings.Contains(file, `"protocol":"ascend"`) {
		t.Errorf("the file is %s", file)
	}
	_, faults := inject.Pod(enginePod("vLLM-Ascend", "qwen"), injectTarget)
	if len(faults) != 1 || !strings.Contains(faults[0].Detail, "CANN") {
		t.Errorf("on TCP: %v", faults)
	}
	pod = enginePod("vLLM-Ascend", "qwen")
	env := mustInject(t, pod, targetWith(func(t *engine.Target) { t.Protocol, t.Tenant = "ascend", "chat.1.s" })).Env
	if !strings.Contains(pod.Annotations[engine.AnnotationConfig], `"tenant_id":"chat.1.s"`) ||
		!slices.ContainsFunc(env, func(v corev1.EnvVar) bool {
			return v.Name == "KVCACHE_GUARD" && strings.Contains(v.Value, `"tenant":"chat.1.s"`)
		}) {
		t.Errorf("in another domain it has %s and %v", pod.Annotations[engine.AnnotationConfig], env)
	}
}

func TestADoubtIsAWarningAndNothingElseIs(t *testing.T) {
	revised := func(pod *corev1.Pod) *corev1.Pod { return engineAnnotated(pod, v1alpha1.AnnotationModelRevision, "v2") }
	skipped := func(pod *corev1.Pod) *corev1.Pod { return engineAnnotated(pod, v1alpha1.AnnotationArguments, "Skip") }
	with := func(pod *corev1.Pod, more corev1.Container) *corev1.Pod {
		pod.Spec.Containers[0].Image, pod.Spec.Containers[0].EnvFrom = more.Image, more.EnvFrom
		return pod
	}
	rdmaTarget := targetWith(func(t *engine.Target) { t.Protocol = "rdma" })
	nodeDNS := enginePod("Generic")
	nodeDNS.Spec.DNSPolicy = corev1.DNSDefault
	for _, c := range []struct {
		pod    *corev1.Pod
		target engine.Target
		want   string
	}{
		{enginePod("vLLM", "qwen"), injectTarget, ""},
		{enginePod("vLLM", "sh", "-c", "M=/w\nvllm serve $M --port $PORT"), modelTarget, ""},
		{revised(enginePod("vLLM", "$(MODEL)")), modelTarget, ""},
		{skipped(enginePod("vLLM", "sh", "-c", "ray start --block")), modelTarget, ""},
		{enginePod("SGLang", "--model", "m"), engine.Target{KeyScope: v1alpha1.KeyScopeDomain}, "two keys for each token"},
		{enginePod("SGLang", "--model", "m"), targetWith(func(t *engine.Target) { t.DType = "fp8" }), "has no fp8"},
		{enginePod("vLLM", "sh", "-c", "vllm serve m --port 9 $EXTRA"), modelTarget, `if "$EXTRA" holds a --kv-transfer-config`},
		{enginePod("vLLM", "m", "--config", "c.yaml"), modelTarget, `if "c.yaml" holds a --kv-transfer-config`},
		{enginePod("vLLM", "$(MODEL)"), engine.Target{}, ""},
		{revised(skipped(enginePod("SGLang", "serve"))), modelTarget, ""},
		{revised(enginePod("LMCache", "m")), modelTarget, ""},
		{revised(enginePod("Generic")), modelTarget, "has no effect"},
		{enginePod("LMCache", "m", "--enable-lora"), modelTarget, "will cache nothing"},
		{skipped(enginePod("vLLM", "sh", "-c", "ulimit -n 4096; ray start --head --block")), modelTarget, "engine_kwargs"},
		{enginePod("vLLM", "sh", "-c", "unset PYTHONPATH; vllm serve m"), modelTarget, "the script unsets PYTHONPATH"},
		{enginePod("Generic", "python3", "-I", "client.py"), modelTarget, "does not load the guard"},
		{enginePod("vLLM", "m", "--dtype", "bf16"), injectTarget, ""},
		{engineWithEnv(enginePod("vLLM", "m", "--enable-cumem-allocator"), corev1.EnvVar{Name: "PYTORCH_CUDA_ALLOC_CONF", Value: "expandable_segments:True"}), injectTarget, ""},
		{engineWithEnv(enginePod("vLLM", "m", "--enable-sleep-mode"), corev1.EnvVar{Name: "MOONCAKE_DEVICE", Value: "mlx5_0"}), rdmaTarget, ""},
		{enginePod("vLLM", "python3", "-m", "dynamo.vllm", "--is-prefill-worker", "--kv-transfer-config", `{"kv_connector":"NixlConnector"}`), injectTarget, ""},
		{with(enginePod("vLLM", "m"), corev1.Container{Image: "vllm/vllm-openai:v0.10.0"}), injectTarget, "older than 0.29.0"},
		{with(enginePod("SGLang", "serve"), corev1.Container{Image: "mirror.example/lmsysorg/sglang:v0.4.9.post2-cu126"}), injectTarget, "older than 0.5.18"},
		{with(enginePod("vLLM", "m"), corev1.Container{Image: "vllm/vllm-openai:v0.100.0"}), injectTarget, ""},
		{with(enginePod("vLLM", "m"), corev1.Container{Image: "team/engine:0.1.0"}), injectTarget, ""},
		{with(enginePod("vLLM", "m"), corev1.Container{EnvFrom: []corev1.EnvFromSource{{}}}), injectTarget, "the injected PYTHONHASHSEED"},
		{with(enginePod("vLLM", "m"), corev1.Container{EnvFrom: []corev1.EnvFromSource{{Prefix: "HF_"}}}), injectTarget, ""},
		{skipped(enginePod("vLLM", "vllm", "serve", "--block-size", "16")), injectTarget, "other engines use 64"},
		{enginePod("vLLM", "bash", "/opt/start.sh"), injectTarget, "may drop the added arguments"},
		{enginePod("vLLM", "sh", "-c", `/opt/start.sh "$@"`, "sh"), injectTarget, `its options go to "$@"`},
		{enginePod("vLLM", "sh", "-c", `vllm serve m --block-size 16 "$@"`, "sh"), injectTarget, "is overridden by the Binding's 64"},
		{enginePod("vLLM", "m", "--block-size", "$(B)"), injectTarget, "is overridden"},
		{enginePod("vLLM", "sh", "-c", "MOONCAKE_CONFIG_PATH=/mine vllm serve m"), injectTarget, "the script sets MOONCAKE_CONFIG_PATH"},
		{enginePod("vLLM", "m", "--kv-transfer-config", `{"kv_connector":"LMCacheConnectorV1"}`), injectTarget, "will fail its request"},
		{enginePod("vLLM", "m"), ascendTarget, "set the annotation to vLLM-Ascend"},
		{enginePod("Generic", "vllm", "serve"), injectTarget, "gets no options under Generic"},
		{enginePod("Generic"), targetWith(func(t *engine.Target) { t.MixedProtocols = true }), "different transports"},
		{nodeDNS, injectTarget, "use ClusterFirstWithHostNet"},
	} {
		line := slices.Clone(c.pod.Spec.Containers[0].Args)
		warnings, faults := inject.Pod(c.pod, c.target)
		if len(faults) > 0 || len(warnings) != min(1, len(c.want)) || !strings.Contains(strings.Join(warnings, ""), c.want) {
			t.Errorf("%q: got %q and %v, want the warning %q", line, warnings, faults, c.want)
		}
	}
}

func TestOnlyIPv6ChangesHowEnginesListen(t *testing.T) {
	for family, want := range map[v1alpha1.IPFamily]bool{"": false, v1alpha1.IPv4: false, v1alpha1.IPv6: true} {
		backend := &v1alpha1.KVCacheBackend{Spec: v1alpha1.BackendSpec{IPFamily: family}}
		container := mustInject(t, enginePod("vLLM", "qwen"), engine.TargetOf(base.DefaultConfig(), backend, running.Store{}))
		if got := slices.Contains(container.Env, corev1.EnvVar{Name: "MC_USE_IPV6", Value: "1"}); got != want {
			t.Errorf("ipFamily %q: the engine is set for IPv6: %t", family, got)
		}
	}
}
