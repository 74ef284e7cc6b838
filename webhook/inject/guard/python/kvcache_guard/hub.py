"""Finds the files of a model that is named as on Hugging Face's hub."""

from __future__ import annotations

import importlib
from pathlib import Path

from . import STARTED


def locate(model: str, revision: str | None = None, download_dir: str | None = None) -> Path:
    if Path(model).exists():
        return Path(model)
    # vLLM resolves a branch once, and keeps the commit here.
    name = getattr(revision, "resolved", None) or revision or "main"
    for cache in filter(None, [download_dir, importlib.import_module("huggingface_hub.constants").HF_HUB_CACHE]):
        repository = Path(cache, "--".join(["models", *model.split("/")]))
        branch, snapshots = repository / "refs" / name, repository / "snapshots"
        commit = branch.read_text().strip() if branch.is_file() else name
        if not (snapshots / commit).is_dir():
            continue
        if branch.is_file() and branch.stat().st_ctime > STARTED and len(list(snapshots.iterdir())) > 1:
            raise LookupError(f"the branch {name} of {model} may have moved while the engine started; restart the Pod, or name a commit")
        return snapshots / commit
    raise LookupError(f"{model} is neither a path nor in the hub's cache")
