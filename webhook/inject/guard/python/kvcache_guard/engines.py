"""Reads an engine's resolved configuration from the calls that are making its client.

A fact must be the same on all ranks, and must not differ between replicas whose blocks are alike.
"""

from __future__ import annotations

import argparse
import importlib
import json
import os
import re
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any, Protocol

from . import hub, weights

# These load a model's own files, as they are.
PLAIN_FORMATS = {"auto", "hf", "safetensors", "fastsafetensors", "instanttensor", "runai_streamer", "mistral", "gguf", "bitsandbytes"}
# Libraries and engines note these in a model's configuration.
INCIDENTAL = ("_name_or_path", "transformers_version", "context_len")


class Engine(Protocol):
    name: str

    def mixes_adapters(self) -> bool: ...

    def facts(self) -> dict[str, object]: ...

    def naming(self) -> dict[str, object]:
        """Return the settings that the engine's own keys depend on."""


def frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe()
    while frame:
        yield frame
        frame = frame.f_back


def on_stack(*names: str) -> Any:
    """Return the nearest variable, or attribute of a method's object, that has one of the names."""
    for frame in frames():
        for variables in (frame.f_locals, getattr(frame.f_locals.get("self"), "__dict__", {})):
            for name in names:
                if variables.get(name) is not None:
                    return variables[name]
    return None


def pick(source: Any, names: str) -> dict[str, object]:
    """Return the settings that this version has, and that are set."""
    return {name: value for name in names.split() if (value := getattr(source, name, None))}


def version(package: str) -> str:
    return str(importlib.import_module("importlib.metadata").version(package))


def placeless(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    return {str(name): placeless(member) for name, member in value.items() if name not in INCIDENTAL}


def model_facts(model: Any, path: str, length: int, load: Any) -> dict[str, object]:
    if (kind := getattr(load.load_format, "value", load.load_format)) not in PLAIN_FORMATS:
        raise LookupError(f"the load format {kind} does not take the weights from the model's files")
    if getattr(model, "model_weights", None) or getattr(model, "pointer_head", None):
        raise LookupError("its weights are streamed or merged, so there are no files to read")
    config = placeless(model.hf_config.to_dict())
    return {
        "weights": weights.digest(hub.locate(path, model.revision, load.download_dir)),
        "format": kind in ("mistral", "gguf", "bitsandbytes") and kind,
        "config": config,
        "dtype": model.dtype,
        # Only these kinds of position encoding depend on it.
        "length": bool(re.search('"(longrope|su|dynamic)"', json.dumps(config, default=str))) and length,
        **pick(model, "quantization quantization_config model_impl model_class_overrides disable_sliding_window"),
    }


class VLLM:
    name = "vLLM"

    def __init__(self, config: Any) -> None:
        self.config = config

    def mixes_adapters(self) -> bool:
        return False

    def model(self, model: Any) -> dict[str, object]:
        return model_facts(model, model.model, model.max_model_len, self.config.load_config)

    def adapters(self) -> list[str]:
        """A key has an adapter's name and path but not its bytes, and a worker is told of neither until a request comes."""
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument("--lora-modules", "--lora_modules", nargs="*", default=[])
        modules = parser.parse_known_args()[0].lora_modules
        if not modules or importlib.import_module("vllm.envs").VLLM_ALLOW_RUNTIME_LORA_UPDATING:
            raise LookupError("it can load LoRA adapters that --lora-modules does not name, whose bytes cannot be known now")
        paths = [json.loads(module)["path"] if module.startswith("{") else module.partition("=")[2] for module in modules]
        paths += (self.config.lora_config.default_mm_loras or {}).values()
        return [weights.digest(hub.locate(os.path.expanduser(path))) for path in sorted(paths)]

    def facts(self) -> dict[str, object]:
        config, cache = self.config, self.config.cache_config
        if getattr(cache, "calculate_kv_scales", False):
            raise LookupError("it scales its cache by the first request that it sees")
        layers = config.compilation_config.static_forward_context.values()
        draft = config.speculative_config and config.speculative_config.draft_model_config
        return {
            "vllm": version("vllm"),
            "ascend": "vllm_ascend" in sys.modules and [version("vllm_ascend"), config.additional_config],
            **self.model(config.model_config),
            "draft": draft and draft is not config.model_config and self.model(draft),
            "adapters": config.lora_config and self.adapters(),
            **pick(config.model_config.multimodal_config, "mm_processor_kwargs video_pruning_rate"),
            "cache_dtype": str(config.model_config.dtype if cache.cache_dtype == "auto" else cache.cache_dtype).rpartition(".")[2],
            "layout": cache.get_resolved_kv_cache_layout().name,
            "block_size": cache.block_size,
            **pick(cache, "kv_cache_dtype_skip_layers mamba_block_size mamba_cache_dtype mamba_ssm_cache_dtype kv_sharing_fast_prefill"),
            "attention": {layer.get_attn_backend().__name__ for layer in layers if hasattr(layer, "get_attn_backend")},
            **pick(config.parallel_config, "tensor_parallel_size pipeline_parallel_size decode_context_parallel_size"),
            **pick(config.parallel_config, "prefill_context_parallel_size cp_kv_cache_interleave_size"),
            "partition": os.environ.get("VLLM_PP_LAYER_PARTITION"),
        }

    def naming(self) -> dict[str, object]:
        config = self.config
        return {
            "model": config.model_config.model.rstrip("/").rpartition("/")[2],
            "PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED"),
            "cache_prefix": config.kv_transfer_config.kv_connector_extra_config.get("cache_prefix"),
            **pick(config.cache_config, "prefix_caching_hash_algo prefix_match_unit block_size"),
        }


class LMCache(VLLM):
    name = "LMCache"

    def __init__(self, config: Any, memory: Any) -> None:
        super().__init__(config)
        self.memory = memory

    def mixes_adapters(self) -> bool:
        if self.config.lora_config:
            self.memory.use_hot = False  # Its cache in the Pod's memory has the same keys.
        return bool(self.config.lora_config)

    def facts(self) -> dict[str, object]:
        own = self.memory.config
        extra = {name: (own.extra_config or {}).get(name) for name in ("save_chunk_meta", "save_only_first_rank")}
        return {
            **super().facts(),
            "lmcache": version("lmcache"),
            **extra,
            **pick(own, "chunk_size use_layerwise remote_serde enable_blending"),
        }

    def naming(self) -> dict[str, object]:
        own = pick(self.memory.config, "pre_caching_hash_algorithm chunk_size")
        return {"model": self.config.model_config.model, "PYTHONHASHSEED": os.environ.get("PYTHONHASHSEED"), **own}


class SGLang:
    name = "SGLang"

    def __init__(self, storage: Any) -> None:
        self.storage = storage

    @staticmethod
    def setting(group: str) -> Any:
        return getattr(importlib.import_module("sglang.srt.runtime_context"), "get_" + group)()

    def mixes_adapters(self) -> bool:
        lora = self.setting("lora")
        named = hasattr(importlib.import_module("sglang.srt.mem_cache.utils"), "storage_namespace_seed")
        return bool(lora.enable_lora or lora.lora_paths) and not named

    def facts(self) -> dict[str, object]:
        model, host, device = on_stack("model_config"), on_stack("mem_pool"), on_stack("mem_pool_device")
        load, spec = self.setting("model"), self.setting("spec")
        draft = spec.speculative_draft_model_path
        return {
            "sglang": version("sglang"),
            **model_facts(model, model.model_path, model.context_len, load),
            "scales": load.quantization_param_path and weights.file_digest(load.quantization_param_path),
            "speculation": spec.speculative_algorithm,
            "draft": draft and weights.digest(hub.locate(draft, spec.speculative_draft_model_revision, load.download_dir)),
            # One that is loaded later gets a random id, which no other Pod has.
            "adapters": sorted(
                (each.lora_path, weights.digest(hub.locate(each.lora_path))) for each in self.setting("lora").lora_paths or []
            ),
            "pools": [type(host).__name__, type(device).__name__],
            "cache_dtype": device.dtype,
            "layout": host.layout,
            "page_size": host.page_size,
            **pick(device, "kv_cache_layout"),
            **pick(self.setting("exec").kernel, "attention_backend prefill_attention_backend decode_attention_backend"),
            **pick(self.storage, "tp_size pp_size attn_cp_size dcp_size tp_lcm_size"),
            "partition": os.environ.get("SGLANG_PP_LAYER_PARTITION"),
        }

    def naming(self) -> dict[str, object]:
        tag = (self.storage.extra_config or {}).get("extra_backend_tag")
        return {"model": self.storage.model_name, "extra_backend_tag": tag, "page_size": on_stack("mem_pool").page_size}


def find() -> Engine | None:
    if config := on_stack("vllm_config", "_vllm_config"):
        memory = on_stack("local_cpu_backend")
        return VLLM(config) if memory is None else LMCache(config, memory)
    if "sglang" in sys.modules and (storage := on_stack("storage_config")):
        return SGLang(storage)
    return None


def may_mix_adapters() -> bool:
    """Tell whether a client that no reader knows may belong to an engine whose keys leave the adapter out."""
    return "lmcache" in sys.modules or "sglang" in sys.modules
