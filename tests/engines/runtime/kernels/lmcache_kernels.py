"""LMCache's copies between vLLM's paged cache and its own chunks, which it has only for accelerators."""

from __future__ import annotations

from collections.abc import Iterator
from types import ModuleType
from typing import TYPE_CHECKING

from wrapt import when_imported

if TYPE_CHECKING:
    from lmcache.v1.memory_management import MemoryObj
    from torch import Tensor


def pages(chunk: MemoryObj, slots: Tensor, caches: list[Tensor]) -> Iterator[tuple[Tensor, Tensor, tuple[Tensor, slice, Tensor]]]:
    """Yields each layer's keys, then values: in the chunk, in vLLM's cache, and the chunk's index in that."""
    for layer, cache in enumerate(caches):
        blocks, heads, block_size, _ = cache.shape
        for kind, half in enumerate(cache.view(blocks, heads, 2 * block_size, -1).chunk(2, dim=2)):
            yield chunk.tensor[kind, layer].view(len(slots), heads, -1), half, (slots // block_size, slice(None), slots % block_size)


class HostCopies:
    def batched_from_gpu(
        self, chunks: list[MemoryObj], starts: list[int], ends: list[int],
        *, slot_mapping: Tensor, kvcaches: list[Tensor], **_options: object,
    ) -> None:
        for chunk, start, end in zip(chunks, starts, ends, strict=True):
            for flat, paged, index in pages(chunk, slot_mapping[start:end], kvcaches):
                flat[:] = paged[index]

    def batched_to_gpu(
        self, chunks: list[MemoryObj], starts: list[int], ends: list[int],
        *, slot_mapping: Tensor, kvcaches: list[Tensor], **_options: object,
    ) -> None:
        for chunk, start, end in zip(chunks, starts, ends, strict=True):
            for flat, paged, index in pages(chunk, slot_mapping[start:end], kvcaches):
                paged[index] = flat


@when_imported("lmcache.v1.gpu_connector")
def copy_with_torch(module: ModuleType) -> None:
    vars(module).update(CreateGPUConnector=lambda *_args, **_kwargs: HostCopies())
