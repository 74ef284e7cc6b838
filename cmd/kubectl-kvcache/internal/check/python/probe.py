"""Put, get and remove values through each member. Each step is printed as it begins, so that one that never ends has a name."""

from __future__ import annotations

import contextlib
import ctypes
import importlib
import importlib.metadata
import json
import os
import signal
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

SMALL, LARGE, ROUNDS, AT_ONCE = 4 << 10, 1 << 20, 3, 32
GUARD = "/etc/kvcache-operator/guard"
# Mooncake's codes for a lack of room or quota, and for a key that is being copied.
FULL, BUSY = (-200, -1700), (-703, -708, -714)
GONE = -704


class Orders(NamedTuple):
    """The Go twin is check.orders. An empty segment leaves the choice to the leader."""

    address: str
    protocol: str
    tenant: str
    host: str
    segments: list[str]
    seconds: int


class Failed(Exception):
    """Has the step, and Mooncake's code or zero."""


def tell(segment: str | None, step: str, **rest: object) -> None:
    """The Go twin is check.progress. Without a segment it is about the client."""
    os.write(1, b"\nkvcache-check: " + json.dumps({"segment": segment, "step": step, **rest}).encode() + b"\n")


def load_guard() -> None:
    """A launcher gives the guard only to the container's own command. The engine's prefix is not wanted."""
    # Mooncake's CUDA build would take a context's worth of the engine's GPU memory.
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
    if os.path.isdir(GUARD):
        os.environ["KVCACHE_GUARD"] = json.dumps({**json.loads(os.environ.get("KVCACHE_GUARD", "{}")), "keys": "Own"})
        sys.path.insert(0, GUARD)
        importlib.import_module("kvcache_guard.hooks").install()


def version() -> str:
    return next((each.version for each in importlib.metadata.distributions() if str(each.name).startswith("mooncake")), "")


class Probe:
    def __init__(self, orders: Orders) -> None:
        self.orders, self.deadline = orders, time.monotonic() + orders.seconds
        tell(None, "import", version=version())
        load_guard()
        self.mooncake = importlib.import_module("mooncake.store")
        tell(None, "reach")
        host, _, port = orders.address.rpartition(":")
        socket.create_connection((host.strip("[]"), int(port)), 8).close()
        tell(None, "connect")
        self.store = self.mooncake.MooncakeDistributedStore()
        tenant = {"tenant_id": orders.tenant} if orders.tenant not in ("", "default") else {}
        devices = os.environ.get("MOONCAKE_DEVICE", "")
        self.memory = ctypes.create_string_buffer(max(LARGE, SMALL * len(orders.segments)))
        code = self.store.setup(orders.host, "P2PHANDSHAKE", 0, LARGE, orders.protocol, devices, orders.address, **tenant)
        if code := code or self.store.register_buffer(ctypes.addressof(self.memory), len(self.memory)):
            raise Failed("connect", code)
        tell(None, "done")

    def trip(self, segment: str, offset: int, size: int, announce: bool = False) -> tuple[float, float]:
        """Return the seconds of the put and of the get."""
        key, value, place = "kvcache-check/" + os.urandom(16).hex(), os.urandom(size), ctypes.addressof(self.memory) + offset
        config = self.mooncake.ReplicateConfig()
        config.preferred_segment = segment
        ctypes.memmove(place, value, size)
        if announce:
            tell(segment, "put")
        began = time.perf_counter()
        if code := self.store.put_from(key, place, size, config):
            raise Failed("put", code)
        put = time.perf_counter() - began
        try:
            self.require_on(segment, key)
            ctypes.memset(place, 0, size)
            if announce:
                tell(segment, "get")
            began = time.perf_counter()
            if (code := self.store.get_into(key, place, size)) < 0:
                raise Failed("get", code)
            get = time.perf_counter() - began
        finally:
            code = self.remove(key)
        if ctypes.string_at(place, size) != value:
            raise Failed("compare", 0)
        if code not in (0, GONE):
            raise Failed("remove", code)
        return put, get

    def require_on(self, segment: str, key: str) -> None:
        """The leader takes a preferred segment as a wish."""
        replicas = [each.get_memory_descriptor() for each in self.store.get_replica_desc(key) if each.is_memory_replica()]
        hosts = [each.buffer_descriptor.transport_endpoint.rpartition(":")[0].strip("[]") for each in replicas]
        if segment and hosts and segment.rpartition(":")[0].strip("[]") not in hosts:
            raise Failed("place", 0)

    def remove(self, key: str) -> int:
        """Force ends this client's own lease. Nobody else knows the key."""
        until = time.monotonic() + 3
        while (code := int(self.store.remove(key, True))) in BUSY and time.monotonic() < until:
            time.sleep(0.1)
        return code

    def works(self, number: int) -> bool:
        segment, until = self.orders.segments[number], time.monotonic() + 3
        # A silent member takes up to 15 s.
        while time.monotonic() < self.deadline - 17:
            try:
                self.trip(segment, number * SMALL, SMALL, announce=True)
            except Failed as failure:
                # A full cache makes room a moment after it has refused a put.
                if failure.args[1] in FULL and time.monotonic() < until:
                    time.sleep(0.2)
                    continue
                report(segment, failure)
                return False
            tell(segment, "done")
            return True
        return False

    def measure(self, segment: str) -> None:
        """Give the best of a few rounds. A member without room for the large value has no rate."""
        small: list[tuple[float, float]] = []
        large: list[tuple[float, float]] = []
        for _ in range(ROUNDS):
            for size, seconds in (SMALL, small), (LARGE, large):
                try:
                    seconds.append(self.trip(segment, 0, size))
                except Failed as failure:
                    if failure.args[0] != "place" and failure.args[1] not in FULL:
                        return report(segment, failure)
        put, get = (int(LARGE / min(column)) for column in zip(*large, strict=True)) if large else (0, 0)
        tell(segment, "done", latencySeconds=min((get for _, get in small), default=0), putBytesPerSecond=put, getBytesPerSecond=get)

    def run(self) -> None:
        """Silent members are waited for side by side. The others are then timed one at a time."""
        with ThreadPoolExecutor(AT_ONCE) as pool:
            working = list(pool.map(self.works, range(len(self.orders.segments))))
        for segment, works in zip(self.orders.segments, working, strict=True):
            if works and time.monotonic() < self.deadline - 5:
                self.measure(segment)


def report(segment: str | None, failure: Failed) -> None:
    tell(segment, failure.args[0], failed=True, code=failure.args[1])


def main() -> None:
    orders = Orders(**json.loads(sys.stdin.readline()))
    signal.alarm(orders.seconds)
    try:
        Probe(orders).run()
    except Failed as failure:
        report(None, failure)
    except Exception as error:
        with contextlib.suppress(OSError):
            tell(None, "", failed=True, words=f"{type(error).__name__}: {error}"[:300])
    os._exit(0)


main()
