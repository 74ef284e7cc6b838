//go:build engines

package engines

import (
	"encoding/json"
	"fmt"
)

// server is how to start an engine on a CPU and ask it for a completion. Nothing here concerns the cache.
type server struct {
	// annotation is the value of the engine annotation, and venv its folder in the installation.
	annotation, venv string
	// command has MODEL in place of the weights' folder.
	command string
	env     map[string]string
	// chunk is the number of tokens that the engine stores together.
	chunk int
	// friends share with the usual replica, and strangers must not.
	friends, strangers map[string]replicaSpec
	// odd differs only in the engine's own keys, and oddness is the setting with the usual value and its own.
	odd     replicaSpec
	oddness string
	// respelled are options that change nothing, and twoRanks those that split the model. SGLang cannot
	// split this one in two: it has three heads, and its first and last stages would share a tensor.
	respelled, twoRanks string

	route   string
	request func(prompt string) any
	parse   func(body []byte) (completion, error)

	// hitSeries and promptSeries are each a counter's name and, after a space, part of its labels.
	metricsRoute, hitSeries, promptSeries string
}

type completion struct {
	text         string
	promptTokens int
	// cachedTokens came from the store, provided that the replica has never seen the prompt.
	cachedTokens int
}

const newTokens = 4

// byHand is a replica under Skip, which gives itself what injection would have.
func byHand(options string) replicaSpec {
	return but(func(r *replicaSpec) { r.annotations, r.options = map[string]string{"arguments": "Skip"}, options })
}

var vLLM = server{
	friends: map[string]replicaSpec{
		"UnderSkipWithItsOwnConnector": byHand(`--block-size 64 --kv-transfer-config {"kv_connector":"MooncakeStoreConnector","kv_role":"kv_both"}`),
		"KServesEvalForm":              but(func(r *replicaSpec) { r.script = `eval "exec COMMAND $@"` }),
		// This ray is a stand-in. Like Ray Serve, it starts vLLM with settings that admission cannot see.
		"AnEngineThatRayStarts": but(func(r *replicaSpec) {
			r.options, r.script = "--block-size 64", "ray() { sh -c 'exec COMMAND'; }; ray start --head --block"
		}),
		"AConnectorInAVariable": but(func(r *replicaSpec) {
			r.script = `if true; then OWN='--kv-transfer-config {"kv_connector":"ExampleConnector","kv_role":"kv_consumer"}'; fi; exec COMMAND $OWN`
		}),
	},
	strangers: map[string]replicaSpec{"AnotherLayout": but(func(r *replicaSpec) { r.env = map[string]string{"VLLM_KV_CACHE_LAYOUT": "NHD"} })},
	odd:       but(func(r *replicaSpec) { r.options = "--prefix-caching-hash-algo sha256_cbor" }), oddness: "prefix_caching_hash_algo sha256 sha256_cbor",
	respelled: "--dtype bfloat16 --kv-cache-dtype bfloat16 --served-model-name alias chat --max-model-len 900",
	twoRanks:  "--pipeline-parallel-size 2",

	annotation: "vLLM", venv: "vllm", chunk: blockSize,
	command: `vllm serve MODEL --served-model-name chat --port 8000 --max-model-len 1024 --max-num-seqs 2 --enforce-eager ` +
		`--kv-cache-memory-bytes 134217728 --gpu-memory-utilization 0.1 --enable-prompt-tokens-details --generation-config vllm ` +
		`--kernel-config.enable_jit_warmup=false --compilation-config.custom_ops+=none`,
	env: map[string]string{
		"STAND_IN_KERNELS": "vllm_kernels", "VLLM_TARGET_DEVICE": "cpu", "VLLM_CPU_OMP_THREADS_BIND": "nobind",
		"VLLM_ENABLE_V1_MULTIPROCESSING": "0",
	},
	metricsRoute: "/metrics", hitSeries: "vllm:external_prefix_cache_hits_total", promptSeries: "vllm:prompt_tokens_total",
	route: "/v1/completions",
	request: func(prompt string) any {
		return map[string]any{"model": "chat", "prompt": prompt, "temperature": 0, "max_tokens": newTokens}
	},
	parse: func(body []byte) (completion, error) {
		var answer struct {
			Choices []struct{ Text string }
			Usage   struct {
				Prompt  int `json:"prompt_tokens"`
				Details struct {
					Cached int `json:"cached_tokens"`
				} `json:"prompt_tokens_details"`
			}
		}
		if err := json.Unmarshal(body, &answer); err != nil || len(answer.Choices) != 1 {
			return completion{}, fmt.Errorf("not one completion: %s", body)
		}
		return completion{answer.Choices[0].Text, answer.Usage.Prompt, answer.Usage.Details.Cached}, nil
	},
}

var lmCache = server{
	friends: map[string]replicaSpec{"UnderSkipWithItsOwnConnector": byHand(`--block-size 64 --kv-transfer-config {"kv_connector":"LMCacheConnectorV1","kv_role":"kv_both"}`)},
	odd:     but(func(r *replicaSpec) { r.folder = "/models/b/weights" }), oddness: "model /models/a/weights /models/b/weights",
	respelled: vLLM.respelled,

	annotation: "LMCache", venv: "lmcache", chunk: 256,
	command: vLLM.command, route: vLLM.route, request: vLLM.request, parse: vLLM.parse,
	metricsRoute: vLLM.metricsRoute, hitSeries: vLLM.hitSeries, promptSeries: vLLM.promptSeries,
	env: merged(vLLM.env, map[string]string{"STAND_IN_KERNELS": "vllm_kernels lmcache_kernels", "LMCACHE_MAX_LOCAL_CPU_SIZE": "0.25"}),
}

var sgLang = server{
	friends:   map[string]replicaSpec{"UnderSkip": byHand("--enable-hierarchical-cache --hicache-storage-backend mooncake --page-size 64")},
	strangers: map[string]replicaSpec{"AnotherLayout": but(func(r *replicaSpec) { r.options = "--hicache-io-backend direct" })},
	odd:       but(func(r *replicaSpec) { r.options = "--served-model-name other" }), oddness: "model chat-dtype_bfloat16 other-dtype_bfloat16",
	respelled: "--dtype bfloat16 --context-length 900",

	annotation: "SGLang", venv: "sglang", chunk: blockSize,
	command: `python -m sglang.launch_server --model-path MODEL --served-model-name chat --host 0.0.0.0 --port 8000 ` +
		`--context-length 1024 --max-total-tokens 4096 --max-running-requests 2 --device cpu --attention-backend torch_native ` +
		`--grammar-backend none --disable-overlap-schedule --skip-server-warmup --sleep-on-idle --hicache-ratio 2 --enable-metrics`,
	env:          map[string]string{"STAND_IN_KERNELS": "sglang_kernels", "SGLANG_USE_CPU_ENGINE": "1"},
	metricsRoute: "/metrics", hitSeries: `sglang:cached_tokens_total cache_source="storage`, promptSeries: "sglang:prompt_tokens_total",
	route: "/generate",
	request: func(prompt string) any {
		return map[string]any{"text": prompt, "sampling_params": map[string]any{"temperature": 0, "max_new_tokens": newTokens}}
	},
	parse: func(body []byte) (completion, error) {
		var answer struct {
			Text string
			Meta struct {
				Prompt  int                   `json:"prompt_tokens"`
				Details struct{ Storage int } `json:"cached_tokens_details"`
			} `json:"meta_info"`
		}
		err := json.Unmarshal(body, &answer)
		return completion{answer.Text, answer.Meta.Prompt, answer.Meta.Details.Storage}, err
	},
}

// commonEnv turns off usage statistics and downloads, and keeps each engine to one core.
var commonEnv = map[string]string{
	"DO_NOT_TRACK": "1", "VLLM_NO_USAGE_STATS": "1", "LMCACHE_TRACK_USAGE": "false", "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1",
	"OMP_NUM_THREADS": "1", "MKL_NUM_THREADS": "1", "TOKENIZERS_PARALLELISM": "false",
	"TORCH_COMPILE_DISABLE": "1", "TORCHDYNAMO_DISABLE": "1", "GLOO_SOCKET_IFNAME": "lo", "HOME": "/tmp",
}
