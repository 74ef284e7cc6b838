"""Puts a guarded subclass in the place of Mooncake's client."""

from __future__ import annotations

import functools
import os
import re
import threading
import time
from collections.abc import Callable
from types import ModuleType
from typing import Any

from . import batches, deadline, identity, settings

Method = Callable[..., Any]

# Mooncake never cancels a transfer in its queue, and does expire those that wait for a place in it.
QUEUE = {
    "MC_TCP_MAX_QUEUED_TRANSFERS_PER_PEER": "1",
    "MC_TCP_MAX_PENDING_ADMISSIONS_PER_PEER": "65535",
    "MC_TCP_ADMISSION_TIMEOUT_MS": "8000",
    "MC_TCP_ENABLE_CONNECTION_POOL": "1",
}
WRITES = re.compile(r"(batch_)?(put|upsert|pub)|load_tensor")
READS = re.compile(r"(batch_)?get(?!_(hostname|size|replica|offload))|save_tensor")
SPLITS = re.compile(r"batch_(put_from|upsert_from|get_into)(_multi_buffers|_multi_buffer_ranges)?")
LOOKUPS = re.compile(r"(batch_)?(is_exist|get_into(_multi_buffers)?)")
# Mooncake's code for a call that did not reach the leader, and the seconds within which that means a closed connection.
RPC_FAIL, AT_ONCE, RETRIES = -900, 0.2, 8
KEY_PARAMETER = re.compile(r"\(self: [\w.]+, (\w*keys?\b|arg0(?=: (?:[\w.]+\[)?str\b))")
# SGLang exits unless it can read this back.
WARM_UP = "sglang_mooncake_store_warmup_key"

setting_up = threading.Lock()


def unlocked(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: unlocked(member) for name, member in value.items()}
    return value.replace(settings.LOCK, "") if isinstance(value, str) else value


def connects(setup: Method) -> Method:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        told = settings.read()
        self.kvcache_scope = identity.resolve(told)
        self.kvcache_tcp = "tcp" in (args[0].values() if args and isinstance(args[0], dict) else [*args, *kwargs.values()])
        if told.tenant and args and isinstance(args[0], dict):
            args = ({"tenant_id": told.tenant, **args[0]}, *args[1:])
        elif told.tenant:
            kwargs.setdefault("tenant_id", told.tenant)
        # These are read for each transfer. The others are read once, so another connector's engine keeps its own.
        os.environ["MC_TCP_STATUS_TIMEOUT_SEC"] = os.environ["MC_TCP_PROGRESS_TIMEOUT_SEC"] = str(told.stallSeconds)
        with deadline.fuse():
            pass  # If there is no timer to be had, that shows now and not in a request.
        with setting_up:
            before = {name: os.environ[name] for name in QUEUE if name in os.environ}
            os.environ.update(QUEUE)
            try:
                return setup(self, *map(unlocked, args), **unlocked(kwargs))
            finally:
                os.environ.update(before)

    return method


def timed(call: Method) -> Method:
    def method(*args: Any, **kwargs: Any) -> Any:
        with deadline.watch.call():
            return call(*args, **kwargs)

    return method


def retried(call: Method) -> Method:
    """Ask again where a pooled connection led to the last leader. The first lookups after a hand-over would miss otherwise."""

    def method(*args: Any, **kwargs: Any) -> Any:
        began = time.monotonic()
        for _ in range(RETRIES):
            result = call(*args, **kwargs)
            codes = result if isinstance(result, list) else [result]
            if not codes or any(code != RPC_FAIL for code in codes) or time.monotonic() - began > AT_ONCE:
                break
        return result

    return method


def edited_config(value: Any, edit: Callable[[str, list[str]], list[str]]) -> Any:
    """Copy a ReplicateConfig that has lists with an entry for each key. Return anything else as it is."""
    if type(value).__name__ != "ReplicateConfig" or not (getattr(value, "group_ids", None) or getattr(value, "session_ids", None)):
        return value
    copy = type(value)()
    for name in dir(value):
        if not name.startswith("_") and not callable(member := getattr(value, name)):
            setattr(copy, name, edit(name, member) if name.endswith("_ids") and member else member)
    return copy


def split(call: Method) -> Method:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        sizes = args[2] if len(args) > 2 else kwargs.get("sizes", kwargs.get("all_sizes"))
        lists = [value for value in (*args, *kwargs.values()) if isinstance(value, (list, tuple))]
        if not self.kvcache_tcp or not isinstance(sizes, (list, tuple)) or any(len(each) != len(sizes) for each in lists):
            return call(self, *args, **kwargs)

        def move(part: slice) -> list[int]:
            def cut(value: Any) -> Any:
                return value[part] if isinstance(value, (list, tuple)) else edited_config(value, lambda _, ids: ids[part])

            return list(call(self, *map(cut, args), **{name: cut(value) for name, value in kwargs.items()}))

        return batches.in_parts(sizes, move)

    return method


def prefixed(prefix: str, keys: Any) -> Any:
    if isinstance(keys, (str, bytes)):
        return prefix + keys if isinstance(keys, str) else prefix.encode() + keys
    return [prefixed(prefix, key) for key in keys]


def keyed(call: Method, name: str, position: int, parameter: str) -> Method:
    writes = WRITES.match(name)

    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        prefix, stores = self.kvcache_scope
        if not prefix:
            return call(self, *args, **kwargs)

        def grouped(value: Any) -> Any:
            return edited_config(value, lambda kind, ids: [each and prefix + each for each in ids] if kind == "group_ids" else ids)

        arguments, named = list(map(grouped, args)), {key: grouped(value) for key, value in kwargs.items()}
        keys = args[position] if position < len(args) else kwargs.get(parameter)
        if keys is None:
            raise TypeError(f"kvcache-guard: {name}() needs its argument {parameter}")
        if writes and not stores and not (isinstance(keys, str) and keys.startswith(WARM_UP)):
            return [0] * len(keys) if name.startswith("batch_") else 0
        if position < len(args):
            arguments[position] = prefixed(prefix, keys)
        else:
            named[parameter] = prefixed(prefix, keys)
        result = call(self, *arguments, **named)
        if name == "batch_get_replica_desc":
            return {key[len(prefix) :]: replicas for key, replicas in result.items()}
        return [key[len(prefix) :] for key in result] if name == "batch_replica_clear" else result

    return method


def key_argument(name: str, call: Method) -> tuple[int, str] | None:
    """Find the keys among a method's arguments by the signature in its docstring, so that a later release's methods are covered too."""
    if name == "get_into_ranges":
        return 1, "all_keys"
    found = KEY_PARAMETER.search(call.__doc__ or "")
    if found and name != "init_all":
        return 0, found[1]
    return (0, "keys") if WRITES.match(name) or READS.match(name) or "exist" in name else None


def guarded(name: str, original: Method) -> Method:
    call = original
    if name.startswith("setup"):
        call = connects(call)
    if LOOKUPS.fullmatch(name):
        call = retried(call)
    if WRITES.match(name) or READS.match(name):
        call = timed(call)
    if SPLITS.fullmatch(name):
        call = split(call)
    if keys := key_argument(name, original):
        call = keyed(call, name, *keys)
    return call if call is original else functools.wraps(original)(call)


def patch(module: ModuleType) -> None:
    client = module.MooncakeDistributedStore
    methods = {name: getattr(client, name) for name in dir(client) if not name.startswith("_") and callable(getattr(client, name))}
    members = {name: method for name, original in methods.items() if (method := guarded(name, original)) is not original}
    before_setup = {"kvcache_scope": identity.alone(stores=False), "kvcache_tcp": False, "__module__": client.__module__}
    vars(module)[client.__name__] = type(client)(client.__name__, (client,), {**members, **before_setup})
