"""Splits a long batch, so that each part is done well before its waiting transfers expire."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence

MAX_KEYS, MAX_BUFFERS, MAX_BYTES = 512, 4096, 128 << 20
TRANSFER_FAILED = -800
# With an expired lease and the two errors of a call to the leader.
UNREACHABLE = {TRANSFER_FAILED, -707, -900, -901}


def parts(sizes: Sequence[int | Sequence[int]]) -> Iterator[slice]:
    """Each key has one buffer's size, or a list of them."""
    start = buffers = total = 0
    for index, size in enumerate(sizes):
        pieces = size if isinstance(size, Sequence) else [size]
        more = int(sum(pieces))
        buffers, total = buffers + len(pieces), total + more
        if index > start and (index - start >= MAX_KEYS or buffers > MAX_BUFFERS or total > MAX_BYTES):
            yield slice(start, index)
            start, buffers, total = index, len(pieces), more
    yield slice(start, len(sizes))


def in_parts(sizes: Sequence[int | Sequence[int]], move: Callable[[slice], list[int]]) -> list[int]:
    """Return a code for each key. Once a part has waited in vain, the later ones fail without waiting too."""
    codes: list[int] = []
    for part in parts(sizes):
        started = time.monotonic()
        codes += (moved := move(part))
        if len(codes) != part.stop or time.monotonic() - started > 0.5 and not UNREACHABLE.isdisjoint(moved):
            break
    return codes + [TRANSFER_FAILED] * (len(sizes) - len(codes))
