"""Waits for the imports that concern the guard. Every Python process of the container runs this, so it loads little."""

from __future__ import annotations

import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType, TracebackType

PATCHES = {"mooncake.store": "client", "vllm.engine.arg_utils": "connector"}


class Finder:
    """Has the guard's module patch another once that has run. If the patch fails, so does the import."""

    def __init__(self) -> None:
        self.asking: set[str] = set()
        self.engine_seen = False

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None) -> ModuleSpec | None:
        # Ray starts its workers long before it has fetched their weights.
        if name in ("vllm", "sglang") and not self.engine_seen:
            self.engine_seen, vars(sys.modules["kvcache_guard"])["STARTED"] = True, time.time()
        if name not in PATCHES or name in self.asking:
            return None
        import importlib.util

        self.asking.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.asking.remove(name)
        if spec and spec.loader:
            run = spec.loader.exec_module

            def run_and_patch(module: ModuleType) -> None:
                run(module)
                if module.__name__ == name:
                    importlib.import_module("kvcache_guard." + PATCHES[name]).patch(module)

            spec.loader.exec_module = run_and_patch  # type: ignore[method-assign]
        return spec


def explain_missing_modules() -> None:
    report = sys.excepthook

    def explain(kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        from . import log, settings

        report(kind, error, traceback)
        if isinstance(error, ModuleNotFoundError) and settings.read().hidesPath:
            log("the injected PYTHONPATH hides the image's own; if the image sets one, repeat it in the container's env")

    sys.excepthook = explain


def install() -> None:
    if not any(isinstance(finder, Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, Finder())
        if "hidesPath" in os.environ.get("KVCACHE_GUARD", ""):
            explain_missing_modules()
