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
	// defaultPageSize replaces SGLang's 1, with which it stores two keys for each token.
	defaultPageSize = "64"

	// SGLang takes all settings from the first of three sources that it finds, and the environment is the last.
	hidesStoreEnv = "SGLang would take its settings from there and ignore the injected ones"
)

var sgLangServer = &server{
	name:            "SGLang",
	commands:        []string{"sglang serve", "-m sglang.launch_server", "-m dynamo.sglang"},
	blockSizeOption: pageSizeOption,
}

func (c *invocation) sgLangOptions() {
	for _, rival := range []string{"--enable-unified-cache-external-linker", "--enable-lmcache"} {
		c.forbid(rival, "SGLang refuses it beside the hierarchical cache")
	}
	c.requireCacheTier()
	c.require(requiredOption{name: storageBackendOption, value: "mooncake"})
	c.requireShape()
	c.choosePageSize()
	if dtype := engineDType(c.target.DType); dtype == "float16" || dtype == "fp8" {
		c.warn(AnnotationPath(v1alpha1.AnnotationBinding), "SGLang's %s has no %s, so the engine will exit; use a Binding with another domain.dtype, or none", cacheDTypeOption, dtype)
	}
	option, _ := c.last(storageConfigOption)
	if text := option.Value().Text; strings.Contains(text, "master_server_address") || strings.Contains(text, "client_server_address") {
		c.refuseOption(option, hidesStoreEnv+"; remove the address from it")
	}
}

// choosePageSize sets one if nothing else does. Under keyScope: Domain it would change the keys unseen.
func (c *invocation) choosePageSize() {
	if _, given := c.last(pageSizeOption); given || c.target.BlockSize > 0 {
		return
	}
	if _, hasFile := c.last(configOption); c.scopesByModel() && !hasFile {
		c.command.Append(pageSizeOption, defaultPageSize)
		return
	}
	c.warn(c.path, "without a page size SGLang stores two keys for each token; give it %s %s, or the Binding a domain.blockSize", pageSizeOption, defaultPageSize)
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
	in.storeEnv(in.lockedAddress())
}
