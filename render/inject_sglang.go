package render

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
)

func (in *injection) sgLang() {
	in.checkArgsArrive()
	in.requireCacheTier()
	in.requireOption("--hicache-storage-backend", "mooncake", nil)
	in.requireShape("--page-size")
	if engineDType(in.target.DType) == "float16" {
		in.warnings = append(in.warnings, "SGLang's --kv-cache-dtype has no float16, so the engine will exit; use a Binding without domain.dtype")
	}

	// SGLang takes all settings from the first of three sources that it finds, and the environment is the last.
	const shadows = "SGLang would take its settings from there and ignore the injected ones"
	in.forbidEnv("SGLANG_HICACHE_MOONCAKE_CONFIG_PATH", shadows)
	for _, o := range in.options("--hicache-storage-backend-extra-config") {
		if strings.Contains(o.value, "master_server_address") || strings.Contains(o.value, "client_server_address") {
			in.refuse(field.Invalid(o.path, o.value, shadows+"; remove the address from it"))
		}
	}
	in.storeEnv()
}

// requireCacheTier turns on the part of SGLang that uses a storage backend. A decode server has no
// radix cache unless asked, exits if given the hierarchical one, and offloads instead.
func (in *injection) requireCacheTier() {
	decodes := slices.ContainsFunc(in.options("--disaggregation-mode"), func(o option) bool { return o.value == "decode" })
	if in.role != "" && decodes != (in.role == roleDecode) {
		in.refuse(field.Invalid(AnnotationPath(v1alpha1.AnnotationRole), in.role,
			"for SGLang the role is Decode exactly when the arguments have --disaggregation-mode decode; make them agree, or remove the annotation"))
	}
	if decodes && len(in.options("--disaggregation-decode-enable-radix-cache")) == 0 {
		in.requireSwitch("--disaggregation-decode-enable-offload-kvcache")
		return
	}
	in.forbidOption("--disable-radix-cache", "SGLang reaches the store through its radix cache")
	in.requireSwitch("--enable-hierarchical-cache", "--enable-hicache")
}
