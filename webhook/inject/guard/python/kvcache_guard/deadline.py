"""Ends a call's transfers before Mooncake gives up on them, which it does after 60 s and without cancelling any."""

from __future__ import annotations

import contextlib
import ctypes
import os
import signal
import struct
import threading
import time
from collections.abc import Iterator

from . import access, log, sockets

# In seconds: how long a member may leave a new connection unanswered, when all of a call's connections end, and when the process does.
PATIENCE, LAST_CHANCE, FUSE = 8.0, 42.0, 55.0
# A busy member can drop a new connection's first packet, which is sent again after a second.
STALL = 1.5
# What has left for a member gets this long to arrive, since Mooncake frees its place as soon as the connection ends.
DRAIN = 2.0
# A signal that nothing else uses. Its number becomes the exit code.
FUSE_SIGNAL = 55
SIGEV_SIGNAL, SIGEV_THREAD_ID = 0, 4

timers = sockets.libc if hasattr(sockets.libc, "timer_create") else ctypes.PyDLL("librt.so.1")


@contextlib.contextmanager
def fuse() -> Iterator[None]:
    """Have the kernel end this process when the time is up, which works while it is stopped too."""
    if os.getpid() == 1:
        # A container's first process ignores its own SIGKILL. The calling thread exits instead, before it can free anything.
        sockets.libc.signal(FUSE_SIGNAL, sockets.libc._exit)
        event = struct.pack("Piii44x", 0, FUSE_SIGNAL, SIGEV_THREAD_ID, threading.get_native_id())
    else:
        event = struct.pack("Pii48x", 0, signal.SIGKILL, SIGEV_SIGNAL)
    timer = ctypes.c_void_p()
    if timers.timer_create(time.CLOCK_BOOTTIME, event, ctypes.byref(timer)):
        raise RuntimeError("kvcache-guard: the kernel refused a timer; allow timer_create in the Pod's seccomp profile")
    try:
        timers.timer_settime(timer, 0, struct.pack("4l", 0, 0, int(FUSE), 0), None)
        yield
    finally:
        timers.timer_delete(timer)


class Watch:
    """Knows when each running call began, and looks at the connections while there is one."""

    def __init__(self) -> None:
        self.began: dict[object, float] = {}
        self.used = False
        self.process = 0
        self.starting = threading.Lock()
        # When each member was first and last seen not to answer.
        self.silent: dict[bytes, tuple[float, float]] = {}
        # When each connection that was opening at the last look was first seen.
        self.opening: dict[bytes, float] = {}

    @contextlib.contextmanager
    def call(self) -> Iterator[None]:
        if self.process != os.getpid():
            self.start()
        with fuse():
            self.began[call := object()], self.used = time.monotonic(), True
            try:
                yield
            finally:
                del self.began[call]

    def start(self) -> None:
        """Start anew in each process. A fork has neither the threads nor their calls."""
        with self.starting:
            if self.process != os.getpid():
                self.began = {}
                for job in self.run, access.follow:
                    threading.Thread(target=job, name="kvcache-guard", daemon=True).start()
                self.process = os.getpid()

    def age(self) -> float:
        now = time.monotonic()
        return now - min(self.began.copy().values(), default=now)

    def run(self) -> None:
        while True:
            pause = 0.5
            # Running out of descriptors must not end the watch.
            with contextlib.suppress(OSError):
                if self.age() > LAST_CHANCE:
                    self.end_all()
                elif self.used or self.began:
                    self.used = False
                    pause = 0.005 if self.end_unanswered() else pause
            time.sleep(pause)

    def end_unanswered(self) -> bool:
        """Return whether a member counts as silent. Mooncake tries it again for each lane or key, and each try must end at once."""
        now = time.monotonic()
        self.silent = {
            member: (first, last) for member, (first, last) in self.silent.items() if now - last < 2 + STALL * (last - first <= PATIENCE)
        }
        before, self.opening = self.opening, {}
        for connection in sockets.to(sockets.MEMBERS):
            connection.discard_on_close()
            if not connection.is_opening():
                continue
            member = connection.peer(sockets.MEMBERS)
            self.opening[connection.identity()] = seen = before.get(connection.identity(), now)
            since = self.silent.get(member, (seen, seen))[0]
            # Before 0.3.13 each buffer has its own connection, so a healthy member has a new one opening at every look.
            if now - seen >= STALL or now - since > PATIENCE:
                self.silent[member] = (since, now)
            if now - since > PATIENCE:
                connection.end()
        return any(last - first > PATIENCE for first, last in self.silent.values())

    def end_all(self) -> None:
        log(f"a call to the store has lasted {self.age():.0f} s; ending its connections, and this process at {FUSE:.0f} s if that fails")
        for connection in sockets.to(sockets.MEMBERS):
            connection.stop_sending()
        time.sleep(DRAIN if self.age() < FUSE - 2 * DRAIN else 0)
        while True:
            for connection in sockets.to(sockets.MEMBERS):
                connection.discard_on_close()
                connection.end()
            time.sleep(0.005)
            if self.age() < LAST_CHANCE:
                return


watch = Watch()
os.register_at_fork(after_in_child=lambda: setattr(watch, "starting", threading.Lock()))
