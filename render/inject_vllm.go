package render

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

// AnnotationEngineConfig holds the file that an injected vLLM reads, which a volume projects.
const AnnotationEngineConfig = v1alpha1.GroupName + "/mooncake-config"

const (
	engineConfigVolume = "kvcache-operator-config"
	engineConfigDir    = "/etc/kvcache-operator"
	engineConfigFile   = "mooncake.json"

	transferOption = "--kv-transfer-config"
	storeConnector = "MooncakeStoreConnector"
	// engineBufferBytes replaces vLLM's 4 GiB for each rank. Blocks move from its registered cache memory.
	engineBufferBytes = 128 << 20
)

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
}

// vLLMTransfer is the value of --kv-transfer-config.
type vLLMTransfer struct {
	Connector string `json:"kv_connector"`
	Role      string `json:"kv_role"`
	Extra     struct {
		Connectors []vLLMTransfer `json:"connectors"`
	} `json:"kv_connector_extra_config,omitzero"`
}

func (in *injection) vLLM() {
	in.checkArgsArrive()
	in.forbidOption("--kv-offloading-size", "it makes vLLM replace the store's connector with another")
	in.requireTransfer()
	in.requireShape("--block-size")

	in.pod.Annotations[AnnotationEngineConfig] = engineJSON(vLLMStoreConfig{
		Master: in.target.Address, Metadata: "P2PHANDSHAKE", Mode: "standalone-store", BufferSize: engineBufferBytes,
		Protocol: in.target.Protocol, Device: in.literalEnv("MOONCAKE_DEVICE"), Tenant: in.target.Tenant,
	})
	in.mountConfig()
	in.requireEnv(corev1.EnvVar{Name: envConfigPath, Value: path.Join(engineConfigDir, engineConfigFile)})
	// Replicas find each other's blocks only if they seed the block hashes alike.
	in.offerEnv(corev1.EnvVar{Name: "PYTHONHASHSEED", Value: "0"})
}

// requireTransfer leaves alone a configuration that already has the store, alone or in a MultiConnector.
func (in *injection) requireTransfer() {
	want := vLLMTransfer{Connector: storeConnector, Role: "kv_both"}
	switch in.role {
	case rolePrefill:
		want.Role = "kv_producer"
	case roleDecode:
		want.Role = "kv_consumer"
	}
	for i, word := range slices.Concat(in.container.Command, in.container.Args) {
		if strings.HasPrefix(strings.ReplaceAll(word, "_", "-"), transferOption+".") {
			in.refuse(field.Invalid(in.wordPath(i), word, "vLLM would use it instead of the injected connector; give "+transferOption+" as one JSON value"))
		}
	}
	isStore := func(t vLLMTransfer) bool {
		return t.Connector == want.Connector && (in.role == "" || t.Role == want.Role)
	}
	in.requireOption(transferOption, engineJSON(want), func(value string) bool {
		var given vLLMTransfer
		if json.Unmarshal([]byte(value), &given) != nil {
			return false
		}
		return isStore(given) || given.Connector == "MultiConnector" && slices.ContainsFunc(given.Extra.Connectors, isStore)
	})
}

func (in *injection) literalEnv(name string) string {
	value := ""
	for _, variable := range in.container.Env {
		if variable.Name == name {
			value = variable.Value
		}
	}
	return value
}

func (in *injection) mountConfig() {
	items := []corev1.DownwardAPIVolumeFile{{Path: engineConfigFile, FieldRef: &corev1.ObjectFieldSelector{
		APIVersion: "v1", FieldPath: fmt.Sprintf("metadata.annotations['%s']", AnnotationEngineConfig),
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

func engineJSON[T vLLMStoreConfig | vLLMTransfer](value T) string {
	data, _ := json.Marshal(value) // Both types hold only strings and integers.
	return string(data)
}
