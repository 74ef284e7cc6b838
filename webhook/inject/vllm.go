package inject

import (
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/render/engine"
)

const (
	engineConfigVolume = "kvcache-operator-config"
	engineConfigDir    = "/etc/kvcache-operator"
	engineConfigFile   = "mooncake.json"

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
	modelOption:     "--model",
	blockSizeOption: "--block-size",
	keyOptions: []keyOption{
		{name: "--model"}, {name: "--served-model-name"}, {name: "--revision"}, {name: "--code-revision"},
		{name: "--hf-config-path"}, {name: "--hf-overrides"}, {name: "--model-class-overrides"},
		{name: "--rope-scaling"}, {name: "--rope-theta"}, {name: "--disable-sliding-window"},
		{name: "--load-format", unset: "auto"}, {name: "--lora-modules"}, {name: configOption},
		{name: "--quantization", aliases: []string{"-q"}}, {name: "--quantization-config"},
		{name: "--dtype", unset: "auto"}, {name: cacheDTypeOption, unset: "auto"}, {name: "--kv-cache-dtype-skip-layers"},
		{name: "--mamba-cache-dtype", unset: "auto"}, {name: "--mamba-ssm-cache-dtype", unset: "auto"},
		{name: "--block-size"}, {name: "--mamba-block-size"},
		{name: "--tensor-parallel-size", aliases: []string{"-tp"}, unset: "1"},
		{name: "--pipeline-parallel-size", aliases: []string{"-pp"}, unset: "1"},
		{name: "--decode-context-parallel-size", aliases: []string{"-dcp"}, unset: "1"},
		{name: "--prefill-context-parallel-size", aliases: []string{"-pcp"}, unset: "1"},
	},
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
	c.injected.ScopedByModel = new(c.scopesByModel())
	if c.target.KeyScope == "" {
		c.warn(AnnotationPath(v1alpha1.AnnotationBinding), "vLLM's keys name neither the weights nor their data type, "+
			"so engines can read each other's blocks as wrong text; set the Binding's keyScope to Model, or to Domain to accept that")
	}
	c.useConnector(storeConnector, func(connector jsonObject, given bool) {
		extra := connector.object(keyExtra)
		if prefix := extra.text(keyPrefix); given && !injectedPrefix.MatchString(prefix) {
			if prefix == "" || c.modelRevision != "" {
				c.warnUnscoped("the Pod has its own "+storeConnector, "remove that, or name the weights in its "+keyPrefix)
			}
			return
		}
		delete(extra, keyPrefix)
		if prefix := c.keyPrefix(c.shape()); prefix != "" {
			extra.setText(keyPrefix, prefix)
		}
		connector.setObject(keyExtra, extra)
	})
}

// useConnector gives the options that every engine built on vLLM needs.
func (c *invocation) useConnector(name string, finish func(connector jsonObject, given bool)) {
	c.forbid("--kv-offloading-size", "it makes vLLM replace the store's connector with another")
	c.requireConnector(name, finish)
	c.requireShape()
}

func (in *injection) configureVLLM() {
	if in.target.Protocol == base.Protocol(v1alpha1.ProtocolCANN) && !in.skipArguments {
		in.warn(AnnotationPath(v1alpha1.AnnotationEngine), "the backend's transport is CANN; on Ascend devices, set the annotation to %s", engineAscend)
	}
	in.provideConfigFile()
}

func (in *injection) provideConfigFile() {
	in.pod.Annotations[engine.AnnotationConfig] = engineJSON(vLLMStoreConfig{
		Master: in.target.Address, Metadata: peerToPeer, Mode: "standalone-store", BufferSize: engineBufferBytes,
		Protocol: in.target.Protocol, Device: in.knownDevice(), Tenant: in.target.Tenant, Offload: in.target.DiskTier,
	})
	in.injected.DiskTier = &in.target.DiskTier
	in.mountConfig()
	in.requireEnv(corev1.EnvVar{Name: envConfigPath, Value: path.Join(engineConfigDir, engineConfigFile)})
	in.seedHashes()
}

// seedHashes lets replicas find each other's blocks, which they do only if they seed the block hashes alike.
func (in *injection) seedHashes() { in.offerEnv(corev1.EnvVar{Name: "PYTHONHASHSEED", Value: "0"}) }

func (in *injection) mountConfig() {
	items := []corev1.DownwardAPIVolumeFile{{Path: engineConfigFile, FieldRef: &corev1.ObjectFieldSelector{
		APIVersion: "v1", FieldPath: fmt.Sprintf("metadata.annotations['%s']", engine.AnnotationConfig),
	}}}
	volumes := &in.pod.Spec.Volumes
	if i := slices.IndexFunc(*volumes, func(v corev1.Volume) bool { return v.Name == engineConfigVolume }); i < 0 {
		*volumes = append(*volumes, corev1.Volume{Name: engineConfigVolume, VolumeSource: corev1.VolumeSource{
			DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: items},
		}})
	} else if given := (*volumes)[i].DownwardAPI; given == nil || !equality.Semantic.DeepEqual(given.Items, items) {
		in.refuse(field.Invalid(field.NewPath("spec", "volumes").Index(i).Child("name"), engineConfigVolume, "the injected volume has this name; rename yours"))
	}

	mounts := &in.container.VolumeMounts
	if i := slices.IndexFunc(*mounts, func(m corev1.VolumeMount) bool { return path.Clean(m.MountPath) == engineConfigDir }); i < 0 {
		*mounts = append(*mounts, corev1.VolumeMount{Name: engineConfigVolume, MountPath: engineConfigDir, ReadOnly: true})
	} else if (*mounts)[i].Name != engineConfigVolume {
		in.refuse(field.Invalid(in.path.Child("volumeMounts").Index(i).Child("mountPath"), engineConfigDir, "the injected file goes there; mount yours elsewhere"))
	}
}
