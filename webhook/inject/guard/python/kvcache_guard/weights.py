"""Digests a model's files. A fine-tune has its base's headers and sizes, so every tensor is sampled."""

from __future__ import annotations

import hashlib
import json
import os
import re
import stat
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import STARTED, tensors

PIECE = 4096
MAX_TEXT_BYTES = 64 << 20
# Engines take the first of these kinds that a folder has.
KINDS = (".safetensors", ".bin", ".pt", ".pth", ".gguf")
NOT_WEIGHTS = re.compile(r"(training_args|optimizer|scheduler|scaler|rng_state).*")
SETTINGS = re.compile(r"(?!generation_|tokenizer_).*(config\.json|params\.json|\.py)")
# A hub's cache names each file after its content, and never changes it.
IN_HUB_CACHE = re.compile(r".*/snapshots/[0-9a-f]{40}/.*")


def text(path: str | Path) -> bytes:
    with open(path, "rb") as file:
        if len(content := file.read(MAX_TEXT_BYTES + 1)) > MAX_TEXT_BYTES:
            raise ValueError(f"it is larger than {MAX_TEXT_BYTES >> 20} MiB")
    return content


def file_digest(path: str | Path) -> str:
    return hashlib.sha256(text(path)).hexdigest()


def sampled(path: Path) -> list[str]:
    """Digest each tensor: a small one whole, and a large one at its start, middle and end."""
    digests = []
    with open(path, "rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_RANDOM)
        for label, start, size in tensors.read(file, path.suffix):
            pieces = [(0, size)] if size <= 8 * PIECE else [(at, PIECE) for at in (0, size // 2, size - PIECE)]
            sample = b"".join(os.pread(file.fileno(), length, start + at) for at, length in pieces)
            digests.append(hashlib.sha256(label.encode() + sample).hexdigest())
    return digests


def digests_of(path: Path) -> list[str]:
    try:
        if not stat.S_ISREG(path.stat().st_mode):
            raise ValueError("it is not a regular file")
        if path.suffix not in KINDS:
            return [path.name + file_digest(path)]
        # In a hub's cache the link's target names all of the file's bytes.
        return sampled(path) + ([Path(os.readlink(path)).name] if IN_HUB_CACHE.fullmatch(str(path)) and path.is_symlink() else [])
    except Exception as error:
        raise LookupError(f"{path} cannot be read: {error}") from error


def files_of(model: Path) -> list[Path]:
    beside = sorted((model if model.is_dir() else model.parent).iterdir())
    settings = [path for path in beside if SETTINGS.fullmatch(path.name)]
    if not model.is_dir():
        # A GGUF file may be one of several shards.
        stem = re.sub(r"-\d+-of-\d+$", "", model.stem)
        return settings + [path for path in beside if path == model or path.name.startswith(stem + "-0") and path.suffix == model.suffix]
    for kind in KINDS:
        found = {path for path in beside if path.suffix == kind and not NOT_WEIGHTS.fullmatch(path.name)}
        for index in (path for path in beside if path.name.endswith(kind + ".index.json")):
            try:
                # A download may have left out the files of another index.
                found |= {path for name in set(json.loads(text(index))["weight_map"].values()) if (path := model / name).exists()}
            except Exception as error:
                raise LookupError(f"{index} cannot be read: {error!r}") from error
            settings.append(index)
        if found:
            return settings + sorted(found)
    raise LookupError(f"{model} holds no weights of a known format")


def changed(path: Path) -> bool:
    """Tell whether a path may have led to other bytes when the engine loaded it."""
    if IN_HUB_CACHE.fullmatch(str(path)):
        return False
    # A link through /proc, into another container's files, resolves to a path that is not here.
    for step in filter(os.path.lexists, {*path.parents, *path.resolve().parents, path}):
        found = step.lstat()
        # A directory that was renamed has a new ctime alone. One that has gained a file has a new mtime too.
        if found.st_ctime > STARTED and (not stat.S_ISDIR(found.st_mode) or found.st_mtime < found.st_ctime - 0.001):
            return True
    return path.stat().st_ctime > STARTED


def digest(model: Path) -> str:
    """Raise LookupError if the weights cannot be told."""
    try:
        files = files_of(model.absolute())
        with ThreadPoolExecutor(16) as pool:
            digests = sorted(each for some in pool.map(digests_of, files) for each in some)
        if path := next(filter(changed, files), None):
            raise LookupError(f"{path} has changed since the engine started; restart the Pod")
    except OSError as error:
        raise LookupError(f"{model} cannot be read: {error}") from error
    return hashlib.sha256("".join(digests).encode()).hexdigest()[:32]
