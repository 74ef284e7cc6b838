"""What SGLang's hierarchical cache asks of CUDA, done in host memory."""

from __future__ import annotations

import importlib
import sys
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, NoReturn

from wrapt import when_imported

if TYPE_CHECKING:
    from sglang.srt.mem_cache.memory_pool import MHATokenToKVPool
    from sglang.srt.mem_cache.pool_host.mha import MHATokenToKVPoolHost
    from torch import Tensor


def do_nothing(*_args: object, **_kwargs: object) -> None:
    pass


class MissingKernel(ModuleType):
    """Any part of the package sgl_kernel. It can be imported, and fails if it is ever run."""

    def __getattr__(self, name: str) -> MissingKernel:
        if name.startswith("__"):
            raise AttributeError(name)
        return MissingKernel(f"{self.__name__}.{name}")

    def __call__(self, *_args: object, **_kwargs: object) -> NoReturn:
        raise NotImplementedError(f"{self.__name__} has no stand-in")


class MissingKernels(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, *_where: object) -> ModuleSpec | None:
        return ModuleSpec(fullname, self, is_package=True) if fullname.partition(".")[0] == "sgl_kernel" else None

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return MissingKernel(spec.name)

    exec_module = do_nothing


sys.meta_path.append(MissingKernels())


class FinishedEvent:
    """Copies are over when they return, so every event on a stream has already happened."""

    __init__ = record = wait = synchronize = do_nothing

    def query(self) -> bool:
        return True

    def elapsed_time(self, _end: FinishedEvent) -> float:
        return 1.0


@when_imported("torch")
def drop_streams_and_pinning(torch: ModuleType) -> None:
    torch.cpu.Event = FinishedEvent
    torch.Tensor.record_stream = do_nothing
    torch.Tensor.pin_memory = lambda tensor, *_args, **_kwargs: tensor


@when_imported("sglang.srt.mem_cache.pool_host.common")
def drop_registration(module: ModuleType) -> None:
    vars(module).update(_cuda_host_register=do_nothing, _cuda_host_unregister=do_nothing)


@when_imported("sglang.srt.utils.numa_utils")
def drop_thread_binding(module: ModuleType) -> None:
    vars(module).update(init_threads_binding=do_nothing)


def host_index(host: MHATokenToKVPoolHost, layer: int, tokens: Tensor) -> tuple[int | Tensor, ...]:
    return {
        "layer_first": (layer, tokens),
        "page_first": (tokens, layer),
        "page_first_direct": (tokens // host.page_size, layer, tokens % host.page_size),
    }[host.layout]


def load_layer(
    host: MHATokenToKVPoolHost, device: MHATokenToKVPool, host_tokens: Tensor, device_tokens: Tensor,
    layer: int, *_args: object, **_kwargs: object,
) -> None:
    index = host_index(host, layer, host_tokens)
    for source, target in (host.k_buffer, device.k_buffer[layer]), (host.v_buffer, device.v_buffer[layer]):
        target[device_tokens] = source[index].view(target.dtype)


def save_layers(
    host: MHATokenToKVPoolHost, device: MHATokenToKVPool, host_tokens: Tensor, device_tokens: Tensor,
    *_args: object, **_kwargs: object,
) -> None:
    for layer in range(host.layer_num):
        index = host_index(host, layer, host_tokens)
        for source, target in (device.k_buffer[layer], host.k_buffer), (device.v_buffer[layer], host.v_buffer):
            target[index] = source[device_tokens].view(target.dtype)


@when_imported("sglang.srt.mem_cache.pool_host.mha")
def copy_with_torch(module: ModuleType) -> None:
    module.MHATokenToKVPoolHost.load_to_device_per_layer = load_layer
    module.MHATokenToKVPoolHost.backup_from_device_all_layer = save_layers


@when_imported("sglang.srt.mem_cache.cpp_utils.native_hash")
def use_prebuilt_hash(module: ModuleType) -> None:
    """SGLang's own page hash, which install.sh compiled, since the Pods have no compiler."""
    vars(module).update(_load_native_hash_module=lambda: importlib.import_module("page_hash"))


@when_imported("sglang.srt.mem_cache.pool_host.base")
def reserve_less(module: ModuleType) -> None:
    """SGLang exits unless 10 GiB are free, which a test with five replicas cannot offer."""
    vars(module)["HICACHE_HOST_MEMORY_RESERVE_BYTES"] = 1 << 30
