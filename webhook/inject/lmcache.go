package inject

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/webhook/inject/cmdline"
)

const envLMCacheExtra = "LMCACHE_EXTRA_CONFIG"

// lmCacheStoreConfig is the part of LMCache's extra_config that it hands to Mooncake, less the prefix.
// Those keys win over their older spellings without it.
type lmCacheStoreConfig struct {
	Master      string `json:"mooncake_master_server_addr"`
	Hostname    string `json:"mooncake_local_hostname"`
	Metadata    string `json:"mooncake_metadata_server"`
	SegmentSize int64  `json:"mooncake_global_segment_size"`
	BufferSize  int64  `json:"mooncake_local_buffer_size"`
	Protocol    string `json:"mooncake_protocol"`
	Device      string `json:"mooncake_rdma_devices,omitempty"`
	Tenant      string `json:"mooncake_tenant_id,omitempty"`
}

func (c *invocation) lmCacheOptions() {
	if option, found := c.last("--enable-lora"); found {
		c.warn(c.entryPath(option.Word.Entry), "LMCache's keys name no LoRA adapter, so this engine will cache nothing; set the engine annotation to vLLM")
	}
	c.useConnector(func(extra jsonObject) {
		// These win over the environment.
		for _, key := range []string{"lmcache.remote_url", "lmcache.extra_config"} {
			if _, given := extra[key]; given {
				option, _ := c.last(transferOption)
				c.refuseOption(option, fmt.Sprintf("LMCache would use its %s instead of the injected one; remove that member", key))
			}
		}
	})
}

// configureLMCache uses variables, not a file, since LMCache must be told the Pod's own address.
func (in *injection) configureLMCache() {
	in.forbidEnv(envConfigPath, "LMCache would read that file instead of the injected variables")
	in.requireEnv(corev1.EnvVar{Name: "LMCACHE_REMOTE_URL", Value: "mooncakestore://" + in.target.Address + "/"})
	in.requireEnv(base.FieldEnv(envHostname, "status.podIP"))
	in.requireLMCacheExtra()
	in.seedHashes()
}

// requireLMCacheExtra adds the store's settings to the container's own.
func (in *injection) requireLMCacheExtra() {
	wanted := parseObject([]byte(engineJSON(lmCacheStoreConfig{
		Master: in.lockedAddress(), Hostname: cmdline.Reference(envHostname), Metadata: peerToPeer, BufferSize: engineBufferBytes,
		Protocol: in.target.Protocol, Device: in.knownDevice(), Tenant: in.target.Tenant,
	})))
	isExtra := func(v corev1.EnvVar) bool { return v.Name == envLMCacheExtra }
	in.warnOfAssignment(envLMCacheExtra)
	merged := jsonObject{}
	if own, defined := in.line.Env(envLMCacheExtra); defined {
		path := in.path.Child("env").Index(slices.IndexFunc(in.container.Env, isExtra))
		if merged = parseObject([]byte(own.Text)); merged == nil {
			in.refuse(field.Invalid(path, envLMCacheExtra, "the store's settings cannot be added to it; give it as a literal JSON object"))
			return
		}
		before := merged.String()
		if maps.Copy(merged, wanted); merged.String() == before {
			return
		}
	} else if _, hasFile := in.line.Env("LMCACHE_CONFIG_FILE"); hasFile {
		in.warn(in.path.Child("env"), "the injected %s replaces any extra_config in LMCACHE_CONFIG_FILE; move yours to that variable, where both are kept", envLMCacheExtra)
	}
	maps.Copy(merged, wanted)
	// It goes last, since the kubelet expands only the variables that come before.
	in.container.Env = append(slices.DeleteFunc(in.container.Env, isExtra), corev1.EnvVar{Name: envLMCacheExtra, Value: cmdline.Escape(merged.String())})
}
