package inject

import (
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

const (
	storageBackendOption = "--hicache-storage-backend"
	storageConfigOption  = "--hicache-storage-backend-extra-config"
	pageSizeOption       = "--page-size"
	// keyTag is the member of the storage configuration that starts each key.
	keyTag = "extra_backend_tag"
	// defaultPageSize replaces SGLang's 1, with which it stores two keys for each token.
	defaultPageSize = "64"

	// SGLang takes all settings from the first of three sources that it finds, and the environment is the last.
	hidesStoreEnv = "SGLang would take its settings from there and ignore the injected ones"
)

var sgLangServer = &server{
	name:            "SGLang",
	commands:        []string{"sglang serve", "-m sglang.launch_server", "-m dynamo.sglang"},
	modelOption:     "--model-path",
	blockSizeOption: pageSizeOption,
	keyOptions: []keyOption{
		{name: "--model-path", aliases: []string{"--model"}}, {name: "--served-model-name"}, {name: "--revision"},
		{name: "--json-model-override-args", unset: "{}"}, {name: "--load-format", unset: "auto"},
		{name: "--lora-paths"}, {name: configOption},
		{name: "--quantization"}, {name: "--quantization-param-path"},
		{name: "--dtype", unset: "auto"}, {name: cacheDTypeOption, unset: "auto"},
		{name: pageSizeOption}, {name: "--hicache-mem-layout"},
		{name: "--tp-size", aliases: []string{"--tensor-parallel-size"}, unset: "1"},
		{name: "--pp-size", aliases: []string{"--pipeline-parallel-size"}, unset: "1"},
		{name: "--dcp-size", aliases: []string{"--decode-context-parallel-size"}, unset: "1"},
		{name: "--attn-cp-size", aliases: []string{"--attention-context-parallel-size"}, unset: "1"},
		// With attention split by data, these decide how many heads a rank holds.
		{name: "--enable-dp-attention"},
		{name: "--dp-size", aliases: []string{"--data-parallel-size"}, unset: "1"},
		{name: "--attn-dp-size", aliases: []string{"--attention-data-parallel-size"}, unset: "1"},
	},
}

func (c *invocation) sgLangOptions() {
	c.injected.ScopedByModel = new(c.scopesByModel())
	c.forbid("--enable-unified-cache-external-linker", "SGLang refuses it beside the hierarchical cache")
	c.requireCacheTier()
	c.require(requiredOption{name: storageBackendOption, value: "mooncake"})
	shape := append(c.shape(), c.defaultPages()...)
	for _, need := range shape {
		c.require(need)
	}
	if dtype := engineDType(c.target.DType); dtype == "float16" || dtype == "fp8" {
		c.warn(AnnotationPath(v1alpha1.AnnotationBinding), "SGLang's %s has no %s, so the engine will exit; use a Binding with another domain.dtype, or none", cacheDTypeOption, dtype)
	}
	c.requireKeyTag(shape)
}

// defaultPages returns a page size if nothing else gives one. It changes the keys, so it needs keyScope: Model.
func (c *invocation) defaultPages() []requiredOption {
	if _, given := c.last(pageSizeOption); given || c.target.BlockSize > 0 {
		return nil
	}
	if _, hasFile := c.last(configOption); c.scopesByModel() && !hasFile {
		return []requiredOption{{name: pageSizeOption, value: defaultPageSize}}
	}
	c.warn(c.path, "without a page size SGLang stores two keys for each token; give it %s %s, or the Binding a domain.blockSize or keyScope: Model", pageSizeOption, defaultPageSize)
	return nil
}

// requireKeyTag puts the key prefix in the storage configuration, beside the Pod's own settings.
func (c *invocation) requireKeyTag(shape []requiredOption) {
	option, found := c.last(storageConfigOption)
	text := option.Value().Text
	if strings.Contains(text, "master_server_address") || strings.Contains(text, "client_server_address") {
		c.refuseOption(option, hidesStoreEnv+"; remove the address from it")
		return
	}
	config := jsonObject{}
	if found {
		if config = parseObject([]byte(text)); config == nil {
			c.warnUnscoped(storageConfigOption+" is not literal JSON", "make it that, or name the weights in its "+keyTag)
			return
		}
	}
	if _, tagged := config[keyTag]; tagged && !injectedPrefix.MatchString(config.text(keyTag)) {
		if c.modelRevision != "" {
			c.warnUnscoped("the Pod has its own "+keyTag, "remove that, or name the weights in it")
		}
		return
	}
	before := config.String()
	delete(config, keyTag)
	if prefix := c.keyPrefix(shape); prefix != "" {
		config.setText(keyTag, prefix)
	}
	switch after := config.String(); {
	case after == before:
	case found:
		c.command.SetValue(option, after)
	default:
		c.command.Append(storageConfigOption, after)
	}
}

// requireCacheTier turns on the part of SGLang that uses a storage backend. A decode server has no
// radix cache unless asked, exits if given the hierarchical one, and offloads instead.
func (c *invocation) requireCacheTier() {
	option, _ := c.last("--disaggregation-mode")
	mode := option.Value()
	decodes := mode.Text == "decode"
	switch {
	case !mode.Known() && c.role == "":
		c.warn(c.entryPath(mode.Entry), "%.40q is not known until the Pod runs; if it is decode, set the annotation %s to Decode", mode, v1alpha1.AnnotationRole)
	case !mode.Known():
		decodes = c.role == roleDecode
	case c.role != "" && decodes != (c.role == roleDecode):
		c.refuse(field.Invalid(AnnotationPath(v1alpha1.AnnotationRole), c.role,
			"for SGLang the role is Decode exactly when the arguments have --disaggregation-mode decode; make them agree, or remove the annotation"))
	}
	if decodes && len(c.all("--disaggregation-decode-enable-radix-cache")) == 0 {
		c.requireSwitch("--disaggregation-decode-enable-offload-kvcache")
		return
	}
	c.forbid("--disable-radix-cache", "SGLang reaches the store through its radix cache")
	c.requireSwitch("--enable-hierarchical-cache", "--enable-hicache")
}

func (in *injection) configureSGLang() {
	in.forbidEnv("SGLANG_HICACHE_MOONCAKE_CONFIG_PATH", hidesStoreEnv)
	in.storeEnv()
}
