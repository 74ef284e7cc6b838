"""How Mooncake's calls to its leader look on the wire."""

from __future__ import annotations

import hashlib
import socket
import struct

# A call's header ends with a function's id and the sizes of two bodies, and a reply's with the sizes alone.
CALL, REPLY = struct.Struct("<8s3I"), struct.Struct("<8s2I")
# The mover's calls start so. Mooncake's own client counts its calls from zero.
FROM_MOVER = struct.pack("<II", 0x15, 0xFFFFFFFF)
# The library's descriptions of types.
ID, TEXT = "fd04048989ff", "800c"


def code(name: bytes) -> int:
    """Mooncake's RPC library knows functions and types by the start of an MD5 digest."""
    return int.from_bytes(hashlib.md5(name, usedforsecurity=False).digest()[:4], "big")


def function(name: str) -> int:
    return code(b"mooncake::WrappedMasterService::" + name.encode())


def kind(description: str) -> int:
    """The lowest bit is left for a flag, which says that a byte of options follows."""
    return code(bytes.fromhex(description)) & ~1


def receive(peer: socket.socket, size: int) -> bytes:
    data = bytearray()
    while len(data) < size:
        if not (more := peer.recv(size - len(data))):
            raise ConnectionResetError
        data += more
    return bytes(data)
