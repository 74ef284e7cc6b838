"""The engines here are stand-ins with the real ones' attribute names. tests/engines runs the real ones."""

import sys
from types import SimpleNamespace as Bag
from unittest import mock

import files
from case import Case
from kvcache_guard import engines, identity
from kvcache_guard.settings import Settings


class Identity(Case):
    def setUp(self):
        super().setUp()
        self.enter(mock.patch.object(engines, "version", lambda _: "1"))
        self.weights = str(self.model("weights"))

    def hf(self, **config):
        return Bag(to_dict=lambda: config)

    def vllm(self, told=None, memory=None, **changes):
        vllm_config = Bag(
            model_config=Bag(
                model=self.weights, revision=None, max_model_len=9, dtype="torch.half", hf_config=self.hf(), multimodal_config=None
            ),
            cache_config=Bag(cache_dtype="auto", block_size=16, get_resolved_kv_cache_layout=lambda: Bag(name="NHD")),
            load_config=Bag(load_format="auto", download_dir=None),
            parallel_config=Bag(tensor_parallel_size=1, rank=0),
            compilation_config=Bag(static_forward_context={}),
            speculative_config=None,
            lora_config=None,
        )
        for name, value in changes.items():
            group, _, field = name.partition("__")
            setattr(*((getattr(vllm_config, group + "_config"), field) if field else (vllm_config, group + "_config")), value)
        local_cpu_backend = memory  # noqa: F841
        return identity.resolve(told or Settings())

    def test_vllm_shares_by_weights_and_layout_and_by_nothing_else(self):
        usual = self.vllm()
        for same in [
            {"model__model": str(self.model("elsewhere"))},
            {"model__max_model_len": 99},
            {"parallel__rank": 1},
            {"cache__cache_dtype": "half"},
            {"model__hf_config": self.hf(_name_or_path="x")},
            {"load__load_format": "safetensors"},
        ]:
            self.assertEqual(usual, self.vllm(**same), same)
        others = [
            {"model__model": str(self.model("tuned", files.flipped("norm", 1)))},
            {"model__dtype": "torch.bfloat16"},
            {"model__quantization": "fp8"},
            {"model__hf_config": self.hf(rope_theta=2)},
            {"cache__cache_dtype": "fp8"},
            {"cache__block_size": 32},
            {"cache__get_resolved_kv_cache_layout": lambda: Bag(name="HND")},
            {"parallel__tensor_parallel_size": 2},
            {"told": Settings(revision="2")},
            {"model__hf_config": self.hf(type="longrope")},
            {"model__hf_config": self.hf(type="longrope"), "model__max_model_len": 99},
        ]
        self.assertEqual(len({usual, *(self.vllm(**other) for other in others)}), len(others) + 1)
        self.assertNotIn("shares nothing", self.log.getvalue())

    def test_what_cannot_be_told_is_shared_with_nobody(self):
        for cause, change in {
            "load format dummy": {"load__load_format": "dummy"},
            "streamed": {"model__model_weights": "s3://bucket"},
            "this version cannot be read": {"cache": Bag()},
            "holds no weights": {"model__model": str(self.root)},
            "--lora-modules does not name": {"lora": Bag()},
        }.items():
            self.assertNotEqual(self.vllm(**change), self.vllm(**change))
            self.assertRegex(self.log.getvalue(), "vLLM shares nothing: .*" + cause)

    def test_an_adapters_bytes_enter_the_keys(self):
        self.enter(mock.patch.dict(sys.modules, {"vllm.envs": Bag(VLLM_ALLOW_RUNTIME_LORA_UPDATING=False)}))
        self.enter(mock.patch.object(sys, "argv", ["vllm", "serve", "--lora-modules", f"sql={self.model('sql')}", "--port", "1"]))
        lora = Bag(default_mm_loras=None)
        first = self.vllm(lora=lora)
        self.assertEqual(first, self.vllm(lora=lora))
        self.model("sql", files.flipped("norm", 0))
        self.assertNotEqual(first, self.vllm(lora=lora))

    def test_lmcache_with_adapters_caches_nothing_under_any_scope(self):
        for keys in ("Model", "Domain"):
            memory = Bag(use_hot=True)
            self.assertFalse(self.vllm(Settings(keys=keys), memory, lora=Bag()).stores)
            self.assertFalse(memory.use_hot)

    def test_an_sglang_whose_keys_leave_the_adapter_out_stores_nothing(self):
        context = Bag(get_lora=lambda: Bag(enable_lora=True))
        storage_config = Bag()  # noqa: F841
        for utils, stores in ((Bag(), False), (Bag(storage_namespace_seed=id), True)):
            with mock.patch.dict(
                sys.modules, {"sglang": Bag(), "sglang.srt.runtime_context": context, "sglang.srt.mem_cache.utils": utils}
            ):
                self.assertEqual(identity.resolve(Settings(keys="Domain")).stores, stores)

    def test_domain_and_generic_keep_the_engines_keys(self):
        self.assertEqual(self.vllm(Settings(keys="Domain")).prefix, "")
        self.assertEqual(self.vllm(Settings(keys="Own")).prefix, "")
        revised = Settings(keys="Domain", revision="2")
        self.assertEqual(self.vllm(revised), self.vllm(revised, cache__block_size=32))
        self.assertNotEqual(self.vllm(revised).prefix, "")

    def test_a_reconnect_keeps_its_keys_only_if_the_process_has_one_model(self):
        self.assertIn("alone", identity.resolve(Settings()).prefix)
        self.assertEqual(self.vllm(), identity.resolve(Settings()))
        self.vllm(cache__block_size=32)
        self.assertIn("alone", identity.resolve(Settings()).prefix)
