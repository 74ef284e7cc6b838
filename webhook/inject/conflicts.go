package inject

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kvcache-operator/kvcache-operator/crds/v1alpha1"
	"github.com/kvcache-operator/kvcache-operator/render/base"
	"github.com/kvcache-operator/kvcache-operator/webhook/inject/cmdline"
)

// These are settings with which an engine runs on its own, and exits or answers nonsense once it is injected.

// checkDType refuses a cache of one 16-bit type for a model that computes in another type.
func (c *invocation) checkDType() {
	option, _ := c.last("--dtype")
	model, cache := engineDType(option.Value().Text), engineDType(c.target.DType)
	if slices.Contains([]string{"float16", "bfloat16"}, cache) && slices.Contains([]string{"float16", "bfloat16", "float32", "float"}, model) && model != cache {
		c.refuseOption(option, fmt.Sprintf("the Binding's domain.dtype is %s, and the engine cannot keep a cache of that type; "+
			"remove the option, or use a Binding with another domain.dtype or none", c.target.DType))
	}
}

const (
	envAllocator    = "PYTORCH_CUDA_ALLOC_CONF"
	sleepModeOption = "--enable-sleep-mode"
)

var expandsSegments = regexp.MustCompile(`(?m)^[^#\n]*\b` + envAllocator + `=\S*expandable_segments:True`)

func (c *invocation) checkAllocator() {
	value, _ := c.line.Env(envAllocator)
	path, setting := c.path.Child("env"), envAllocator+"="+value.Text
	if script := c.line.Script; script != nil && script.Assigns(envAllocator) {
		path, setting = c.entryPath(script.Entry), c.line.Outer.Words[script.Entry].Text
	}
	if expandsSegments.MatchString(setting) && len(c.all("--enable-cumem-allocator", sleepModeOption)) == 0 {
		c.refuse(field.Invalid(path, envAllocator+"=expandable_segments:True", "vLLM exits on this beside any connector; remove it, or add --enable-cumem-allocator"))
	}
}

func (c *invocation) checkSleepMode() {
	if c.target.Protocol != base.Protocol(v1alpha1.ProtocolRDMA) || c.knownDevice() == "" {
		c.forbid(sleepModeOption, "the store's connector can sleep only on an RDMA backend, with the devices named in "+envDevice)
	}
}

// checkDynamo keeps the connector that carries a prefill to its decode worker where Dynamo looks for it.
func (c *invocation) checkDynamo(own *transferConfig) {
	if !slices.ContainsFunc(c.command.Words, func(word cmdline.Word) bool { return word.Text == "dynamo.vllm" }) {
		return
	}
	mode, _ := c.last("--disaggregation-mode")
	disaggregated := c.role != "" || len(c.all("--is-prefill-worker", "--is-decode-worker")) > 0 ||
		slices.Contains([]string{"prefill", "decode"}, mode.Value().Text)
	option, _ := c.last(transferOption)
	switch chosen, chooses := c.last("--connector"); {
	case chooses:
		c.refuseOption(chosen, "Dynamo refuses it beside "+transferOption+"; name the connector there instead, or "+skipRemedy)
	case own.find("PdConnector") != nil:
		c.refuseOption(option, "Dynamo would not find its transfer connector in a PdConnector beside the store's; name NixlConnector alone, or "+skipRemedy)
	case disaggregated && len(own.connectors) == 0:
		c.refuse(field.Required(c.path.Child("args"), "the store's connector would replace the one that Dynamo's prefill and decode workers need; add "+
			transferOption+` '{"kv_connector":"NixlConnector","kv_role":"kv_both"}', or `+skipRemedy))
	}
}

// lowestVersions are those whose settings the guard can read, by the repository of the engine's own image.
var lowestVersions = map[string]string{"vllm/vllm-openai": "0.29.0", "lmsysorg/sglang": "0.5.18", "lmcache/vllm-openai": "0.5.6"}

var versionedImage = regexp.MustCompile(`(?:^|/)([^/]+/[^/:]+):v?(\d+\.\d+\.\d+)`)

func (in *injection) checkVersion() {
	parts := versionedImage.FindStringSubmatch(in.container.Image)
	if parts == nil {
		return
	}
	lowest, known := lowestVersions[strings.TrimSuffix(parts[1], "-rocm")]
	if given, err := version.ParseGeneric(parts[2]); known && err == nil && given.LessThan(version.MustParseGeneric(lowest)) {
		in.warn(in.path.Child("image"), "version %s is older than %s, so the engine may exit on the injected options or share nothing; use a newer image", parts[2], lowest)
	}
}
