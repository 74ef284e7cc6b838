"""Copies values between members with Mooncake's transfer engine.

The engine cancels nothing, and a late byte would land in another key's memory. So a copy that fails or is
late ends the process, and the kernel discards what that had yet to send.
"""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import os
import signal
import socket
import struct
import sys
import threading
import time
from collections.abc import Iterator

from calls import Place

BUFFER_BYTES = 4 << 20
TIMER_ABSTIME = 1
POLL_SECONDS = 0.0002

libc = ctypes.CDLL(None)
timers = libc if hasattr(libc, "timer_create") else ctypes.CDLL("librt.so.1")


def now() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def discard_on_close() -> None:
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        libc.setsockopt(descriptor, socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0), 8)


def pieces(pairs: list[tuple[Place, Place]]) -> Iterator[list[tuple[int, int, int]]]:
    """Yield as many sources, targets and sizes at a time as fill the buffer."""
    batch: list[tuple[int, int, int]] = []
    room = BUFFER_BYTES
    for source, target in pairs:
        done = 0
        while size := min(source.size - done, room):
            batch.append((source.address + done, target.address + done, size))
            done, room = done + size, room - size
            if not room:
                yield batch
                batch, room = [], BUFFER_BYTES
    if batch:
        yield batch


class Copier:
    def __init__(self, host: str, protocol: str, devices: str) -> None:
        if protocol == "tcp":
            os.environ["MC_FORCE_TCP"] = "1"
        os.environ["MC_TCP_ENABLE_CONNECTION_POOL"] = "1"
        from mooncake.engine import TransferEngine  # type: ignore[import-not-found]

        # One buffer is filled while the other is sent.
        self.engine, self.memory = TransferEngine(), mmap.mmap(-1, 2 * BUFFER_BYTES)
        self.buffer = ctypes.addressof(ctypes.c_char.from_buffer(self.memory))
        if self.engine.initialize(host, "P2PHANDSHAKE", protocol, devices) or self.engine.register_memory(self.buffer, 2 * BUFFER_BYTES):
            sys.exit("the mover's transfer engine did not start")
        self.timer = ctypes.c_void_p()
        if timers.timer_create(time.CLOCK_BOOTTIME, struct.pack("Pii48x", 0, signal.SIGKILL, 0), ctypes.byref(self.timer)):
            sys.exit("the kernel refused the mover a timer; allow timer_create in the Pod's seccomp profile")
        threading.Thread(target=self.watch_sockets, daemon=True).start()

    def watch_sockets(self) -> None:
        while True:
            # Running out of descriptors must not end the watch.
            with contextlib.suppress(OSError):
                discard_on_close()
            time.sleep(0.02)

    def die_at(self, deadline: float) -> None:
        """A kernel timer works on a stopped process too. Zero calls it off."""
        timers.timer_settime(self.timer, TIMER_ABSTIME, struct.pack("4l", 0, 0, int(deadline), int(deadline % 1 * 1e9)), None)

    def copy(self, pairs: list[tuple[Place, Place]], deadline: float) -> None:
        """All pairs lead from one member to one other."""
        self.die_at(deadline)
        source, target = (place.endpoint for place in pairs[0])
        writes: list[int] = []
        for turn, batch in enumerate(pieces(pairs)):
            here, reads, onward = self.buffer + turn % 2 * BUFFER_BYTES, [], []
            for origin, destination, size in batch:
                reads.append(self.engine.batch_transfer_async_read(source, [here], [origin], [size]))
                onward.append(([here], [destination], [size]))
                here += size
            self.wait(reads + writes)
            writes = [self.engine.batch_transfer_async_write(target, *each) for each in onward]
        self.wait(writes)
        self.die_at(0)

    def wait(self, transfers: list[int]) -> None:
        """The engine's own waits spin on a whole core. This check sees only a batch's first transfer, so each has one."""
        for transfer in transfers:
            while (status := self.engine.transfer_check_status(transfer) if transfer else -1) == 0:
                time.sleep(POLL_SECONDS)
            if status != 1:
                discard_on_close()
                os._exit(1)
