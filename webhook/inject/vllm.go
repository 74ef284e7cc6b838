package inject

import (
	"path"

	corev1 "k8s.io/api/core/v1"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/engine"
)

const (
	envHashSeed      = "PYTHONHASHSEED"
	engineConfigFile = "mooncake.json"

	// engineBufferBytes replaces vLLM's 4 GiB for each rank. Blocks move from its registered cache memory.
	engineBufferBytes = 128 << 20
)

var vLLMServer = &server{
	name: "vLLM",
	commands: []string{
		"vllm serve", "vllm run-batch", "vllm.entrypoints.cli.main serve", "-m dynamo.vllm",
		"-m vllm.entrypoints.openai.api_server", "-m vllm.entrypoints.api_server", "-m vllm.entrypoints.grpc_server",
		"-m vllm.entrypoints.openai.run_batch",
	},
	blockSizeOption: "--block-size",
}

// vLLMStoreConfig is the file that vLLM's MooncakeStoreConfig reads.
type vLLMStoreConfig struct {
	Master      string `json:"master_server_address"`
	Metadata    string `json:"metadata_server"`
	Mode        string `json:"mode"`
	SegmentSize int64  `json:"global_segment_size"`
	BufferSize  int64  `json:"local_buffer_size"`
	Protocol    string `json:"protocol"`
	Device      string `json:"device_name"`
	Tenant      string `json:"tenant_id,omitempty"`
	// Offload has vLLM split a load so that it fits a member's buffer for reading from disk.
	Offload bool `json:"enable_offload,omitempty"`
}

func (c *invocation) vLLMOptions() {
	c.checkSleepMode()
	c.useConnector(nil)
}

// useConnector gives the options that every engine built on vLLM needs. check, if set, sees the connector's own settings.
func (c *invocation) useConnector(check func(extra jsonObject)) {
	c.forbid("--kv-offloading-size", "it makes vLLM replace the store's connector with another")
	c.checkAllocator()
	c.requireConnector(check)
	c.requireShape()
}

func (in *injection) configureVLLM() {
	if in.target.Protocol == base.Protocol(v1alpha1.ProtocolCANN) && !in.skipArguments {
		in.warn(AnnotationPath(v1alpha1.AnnotationEngine), "the backend's transport is CANN; on Ascend devices, set the annotation to %s", engineAscend)
	}
	in.provideConfigFile()
}

func (in *injection) provideConfigFile() {
	in.addFile(engineConfigFile, engine.AnnotationConfig, engineJSON(vLLMStoreConfig{
		Master: in.lockedAddress(), Metadata: peerToPeer, Mode: "standalone-store", BufferSize: engineBufferBytes,
		Protocol: in.target.Protocol, Device: in.knownDevice(), Tenant: in.target.Tenant, Offload: in.target.DiskTier,
	}))
	in.injected.DiskTier = &in.target.DiskTier
	in.requireEnv(corev1.EnvVar{Name: envConfigPath, Value: path.Join(filesDir, engineConfigFile)})
	in.seedHashes()
}

// seedHashes lets replicas find each other's blocks, which they do only if they seed the block hashes alike.
func (in *injection) seedHashes() { in.offerEnv(corev1.EnvVar{Name: envHashSeed, Value: "0"}) }
