import os
import subprocess
import sys
from pathlib import Path

from case import Case

GUARD = str(Path(__file__).parents[1])


class Start(Case):
    def python(self, program, path=None, **env):
        env = {**os.environ, "PYTHONPATH": ":".join(path or [GUARD, str(self.root)]), **env}
        return subprocess.run([sys.executable, "-c", program], env=env, capture_output=True, text=True, timeout=60)

    def mooncake(self, source="class MooncakeDistributedStore:\n def setup(self): pass"):
        (self.root / "mooncake").mkdir()
        (self.root / "mooncake/store.py").write_text(source)

    def test_another_sitecustomize_runs_once_and_the_guard_too(self):
        self.mooncake()
        (self.root / "sitecustomize.py").write_text("print('theirs'); MINE = 1")
        program = (
            "import sitecustomize, mooncake.store as m; print(sitecustomize.MINE, hasattr(m.MooncakeDistributedStore, 'kvcache_scope'))"
        )
        for path in ([GUARD, str(self.root)], [GUARD, str(self.root), GUARD]):
            self.assertEqual(self.python(program, path).stdout, "theirs\n1 True\n")

    def test_a_process_without_mooncake_loads_next_to_nothing(self):
        loaded = self.python("import sys; print(sorted(name for name in sys.modules if 'kvcache' in name or name == 'ctypes'))")
        self.assertEqual((loaded.stdout, loaded.stderr), ("['kvcache_guard', 'kvcache_guard.hooks']\n", ""))

    def test_a_client_that_cannot_be_guarded_cannot_be_imported(self):
        self.mooncake("class Renamed: pass")
        self.assertRegex(self.python("import mooncake.store").stderr, "(?s)kvcache_guard.*MooncakeDistributedStore")

    def test_damaged_settings_are_named(self):
        self.mooncake()
        failed = self.python("import mooncake.store as m; m.MooncakeDistributedStore().setup()", KVCACHE_GUARD="{")
        self.assertIn("KVCACHE_GUARD is not as it was injected", failed.stderr)

    def test_a_missing_module_is_explained_where_the_images_path_is_hidden(self):
        self.assertIn("hides the image's own", self.python("import from_the_image", KVCACHE_GUARD='{"hidesPath":true}').stderr)
        self.assertNotIn("hides", self.python("import from_the_image").stderr)

    def test_a_call_that_nothing_ends_ends_the_process_and_a_finished_one_does_not(self):
        fused = "import time, kvcache_guard.deadline as d; d.FUSE = 1\nwith d.watch.call(): time.sleep({})\ntime.sleep(1.5)"
        self.assertEqual([self.python(fused.format(seconds)).returncode for seconds in (30, 0)], [-9, 0])

    def test_weights_may_arrive_until_the_engine_is_imported(self):
        (self.root / "vllm.py").touch()
        program = "import time; fetched = time.time(); import vllm, kvcache_guard.weights as w; print(w.STARTED >= fetched)"
        self.assertEqual(self.python(program).stdout, "True\n")
