"""Leaves what the guard found where kubectl kvcache check can read it, after the log has been rotated and on a read-only root."""

from __future__ import annotations

import contextlib
import functools
import json
import os
from collections.abc import Iterator

from .sockets import libc

CLOSE_ON_EXEC = 1


def spell(value: object) -> object:
    return sorted(map(str, value)) if isinstance(value, (set, frozenset)) else str(value)


def flat(facts: dict[str, object], path: str = "") -> Iterator[tuple[str, str]]:
    for name, value in facts.items():
        if isinstance(value, dict):
            yield from flat(value, f"{path}{name}.")
        elif value is not None and value != "":
            text = json.dumps(value, default=spell)
            yield f"{path}{name}", json.loads(text) if text.startswith('"') else text


def keep(engine: str, prefix: str = "", alone: str = "", **found: dict[str, object]) -> None:
    """The Go twin of a record is check.Client."""
    tables = {name: dict(flat(facts)) for name, facts in found.items()}
    hold(json.dumps({"engine": engine, "prefix": prefix, "sharesNothing": alone, **tables}))


@functools.cache
def hold(text: str) -> None:
    """The file has no path, and ends with the process. Some builds of Python lack os.memfd_create."""
    with contextlib.suppress(AttributeError, OSError):
        os.write(libc.memfd_create(b"kvcache-guard", CLOSE_ON_EXEC), text.encode())
