import json
import os
import random
import struct
import sys
import time
from types import SimpleNamespace
from unittest import mock

import files
from case import Case
from kvcache_guard import hub, weights


class Weights(Case):
    def test_a_digest_follows_the_bytes_and_not_the_place(self):
        changes = [("norm", at) for at in (0, 100, 255)] + [("matrix", at) for at in (0, 128 << 10, -1)]
        for name in files.WRITERS:
            with self.subTest(name):
                digest = weights.digest(self.model("a" + name, name=name))
                self.assertEqual(digest, weights.digest(self.model("b" + name, name=name)))
                others = {weights.digest(self.model("c" + name, files.flipped(*change), name)) for change in changes}
                self.assertEqual(len(others | {digest}), len(changes) + 1)

    def test_settings_and_code_count_and_other_files_do_not(self):
        model = self.model("a")
        seen = {weights.digest(model)}
        for name in ("README.md", "generation_config.json", "tokenizer_config.json", "training_args.bin"):
            (model / name).write_text("x")
            self.assertIn(weights.digest(model), seen)
        for name in ("config.json", "hf_quant_config.json", "modeling.py"):
            (model / name).write_text("x")
            self.assertNotIn(digest := weights.digest(model), seen)
            seen.add(digest)

    def test_a_shard_that_an_index_names_counts(self):
        model = self.model("a")
        (model / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"x": "more/model.safetensors"}}))
        self.assertNotEqual(
            *(self.model("a/more", tensors) and weights.digest(model) for tensors in (files.TENSORS, files.flipped("norm", 0)))
        )

    def test_a_damaged_file_is_named(self):
        table = json.dumps({"x": {"dtype": "U8", "shape": [9], "data_offsets": [0, 1 << 40]}}).encode()
        for name, content, cause in [
            ("model.safetensors", b"", "cut short"),
            ("model.safetensors", b"version https://git-lfs", "larger than"),
            ("model.safetensors", struct.pack("<Q", 1 << 62), "larger than"),
            ("model.safetensors", struct.pack("<Q", len(table)) + table, "lie outside"),
            ("model.safetensors", struct.pack("<Q", 1 << 20) + b"[" * (1 << 20), "recursion"),
            ("pytorch_model.bin", b"\x80\x02 an old pickle", "not a zip"),
            ("model.gguf", struct.pack("<4sIQQ", b"GGUF", 3, 1 << 60, 0), "lists"),
        ]:
            with self.subTest(cause):
                (path := self.model(name, name=name) / name).write_bytes(content)
                self.assertRaisesRegex(LookupError, f"{path} cannot be read: .*{cause}", weights.digest, path.parent)

    def test_any_damage_gives_a_cause_or_a_digest(self):
        dice = random.Random(1)
        for name in files.WRITERS:
            path = self.model(name, name=name) / name
            whole, refused = path.read_bytes(), 0
            for _ in range(150):
                damaged = bytearray(whole)
                damaged[dice.choice([dice.randrange(200), -1 - dice.randrange(200)])] = dice.randrange(256)
                path.write_bytes(damaged)
                try:
                    weights.digest(path.parent)
                except LookupError as error:
                    refused += str(path) in str(error)
            self.assertGreater(refused, 0)

    def test_a_pipe_and_an_empty_folder_are_refused_at_once(self):
        self.assertRaisesRegex(LookupError, "holds no weights", weights.digest, self.root)
        os.mkfifo(self.root / "model.safetensors")
        self.assertRaisesRegex(LookupError, "not a regular file", weights.digest, self.root)

    def test_what_was_replaced_since_the_start_may_not_be_what_was_loaded(self):
        for number, replace in enumerate(
            [
                lambda at: files.safetensors(at / "old/model.safetensors"),
                lambda at: (at / "new/model.safetensors").replace(at / "old/model.safetensors"),
                lambda at: (at / "old").rename(at / "older") and (at / "new").rename(at / "old"),
                lambda at: (at / "link").unlink() or (at / "link").symlink_to("new"),
            ]
        ):
            at = self.model(f"{number}/old").parent
            self.model(f"{number}/new")
            (at / "link").symlink_to("old")
            self.started(time.time())
            weights.digest(at / "link")
            time.sleep(0.03)  # A file's times come from a coarse clock.
            replace(at)
            self.assertRaisesRegex(LookupError, "has changed since the engine started", weights.digest, at / "link")


class Hub(Case):
    def setUp(self):
        super().setUp()
        self.enter(mock.patch.dict(sys.modules, {"huggingface_hub.constants": SimpleNamespace(HF_HUB_CACHE=self.root)}))
        self.repository = self.root / "models--org--chat"
        (self.repository / "refs").mkdir(parents=True)

    def publish(self, digit, tensors):
        blob = (self.model("blobs", tensors) / "model.safetensors").rename(self.root / "blobs" / str(hash(tensors["matrix"])))
        (snapshot := self.repository / "snapshots" / (digit * 40)).mkdir(parents=True)
        (snapshot / "model.safetensors").symlink_to(blob)
        (self.repository / "refs/main").write_text(digit * 40)

    def digest(self, *revision):
        return weights.digest(hub.locate("org/chat", *revision))

    def test_a_moved_branch_shows_even_where_no_sample_falls(self):
        self.publish("a", files.TENSORS)
        first = self.digest()
        self.publish("b", files.TENSORS)
        self.assertEqual(first, self.digest())
        self.publish("c", files.flipped("matrix", 50_000))
        self.assertNotEqual(first, self.digest("main"))
        self.assertEqual(first, self.digest("a" * 40))
        self.assertEqual(first, self.digest(SimpleNamespace(resolved="a" * 40)))

    def test_a_first_download_is_certain_and_a_move_during_the_start_is_not(self):
        self.started(0)
        self.publish("a", files.TENSORS)
        self.digest()
        self.publish("b", files.TENSORS)
        self.assertRaisesRegex(LookupError, "may have moved", self.digest)
        self.assertRaisesRegex(LookupError, "neither a path nor", hub.locate, "org/other")
