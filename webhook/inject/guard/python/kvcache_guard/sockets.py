"""Finds the connections that Mooncake has to the store, and acts on them from outside."""

from __future__ import annotations

import ctypes
import fcntl
import os
import re
import socket
import struct
from collections.abc import Iterator
from pathlib import Path

MEMBERS, LEADER = range(15000, 17001), range(50051, 50052)
SO_PEERNAME, SO_MAX_PACING_RATE, SO_COOKIE = 28, 47, 57
ESTABLISHED, SYN_SENT = b"\1", b"\2"

# These calls keep the interpreter's lock. Beside a busy thread, winning it back would take 5 ms each time.
libc = ctypes.PyDLL(None)


class Connection:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    def option(self, level: int, name: int, size: int) -> bytes:
        value = ctypes.create_string_buffer(size)
        return b"" if libc.getsockopt(self.descriptor, level, name, value, ctypes.byref(ctypes.c_uint(size))) else value.raw

    def set(self, name: int, value: bytes) -> None:
        libc.setsockopt(self.descriptor, socket.SOL_SOCKET, name, value, len(value))

    def peer(self, ports: range) -> bytes:
        """Return the peer's address if it has one of the ports. Unlike getpeername, the option answers during a connect too."""
        peer = self.option(socket.SOL_SOCKET, SO_PEERNAME, 28) or self.option(socket.SOL_SOCKET, SO_PEERNAME, 16)
        internet = peer and struct.unpack_from("H", peer)[0] in (socket.AF_INET, socket.AF_INET6)
        return peer if internet and int.from_bytes(peer[2:4], "big") in ports else b""

    def identity(self) -> bytes:
        return self.option(socket.SOL_SOCKET, SO_COOKIE, 8)

    def is_opening(self) -> bool:
        """Tell whether it is connecting or in Mooncake's handshake, which alone blocks. Neither carries a value's bytes."""
        state = self.option(socket.IPPROTO_TCP, socket.TCP_INFO, 1)
        return state == SYN_SENT or state == ESTABLISHED and not libc.fcntl(self.descriptor, fcntl.F_GETFL) & os.O_NONBLOCK

    def discard_on_close(self) -> None:
        """The kernel would otherwise go on sending what a closed connection had left."""
        self.set(socket.SO_LINGER, struct.pack("ii", 1, 0))

    def stop_sending(self) -> None:
        self.set(SO_MAX_PACING_RATE, struct.pack("I", 1))

    def end(self) -> None:
        libc.shutdown(self.descriptor, socket.SHUT_RDWR)


def to(ports: range) -> Iterator[Connection]:
    """Yield a copy of each descriptor, since Mooncake may close its own and the number be used again."""
    size = re.search(rb"FDSize:\s*(\d+)", Path("/proc/self/status").read_bytes())
    assert size
    for descriptor in range(int(size[1])):
        # Python and most libraries have theirs closed on exec, and Mooncake does not.
        if libc.fcntl(descriptor, fcntl.F_GETFD) == 0 and Connection(descriptor).peer(ports):
            copy = Connection(libc.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 0))
            try:
                if copy.peer(ports):
                    yield copy
            finally:
                libc.close(copy.descriptor)
