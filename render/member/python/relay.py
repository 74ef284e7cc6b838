"""Carry a member's calls to its leader, and exit once the leader has forgotten the member's memory.

Mooncake would offer the same memory again, to a leader that knows nothing of the transfers still on their
way to it. So an offer is passed on without its segments, and the member starts afresh when this ends.
A leader that was handed its index needs the same: it would refuse a segment that names a protocol.
"""

from __future__ import annotations

import os
import select
import socket
import struct
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from wire import CALL, FROM_MOVER, ID, REPLY, function, kind, receive

CLIENT_ID_BYTES = 16
CHECK_SECONDS, CONNECT_SECONDS, REPLY_SECONDS = 5, 1, 60
ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")

PING, MOUNT, REMOUNT, MOUNT_DISK, UNMOUNT, UNMOUNT_LATER, QUERY, FETCH = map(
    function, "Ping MountSegment ReMountSegment MountLocalDiskSegment UnmountSegment GracefulUnmountSegment BatchQueryIp FetchTasks".split()
)


def arguments(types: int, length: int, client: bytes) -> bytes:
    """Encode a list's length and a client's id."""
    return struct.pack("<IB", types & ~1, length) + client


def exchange(leader: socket.socket, start: bytes, called: int, body: bytes, attached: bytes = b"") -> Iterator[bytes]:
    """Yield the reply in pieces, since a listing of keys is as large as the index."""
    leader.sendall(CALL.pack(start, called, len(body), len(attached)) + body + attached)
    piece = receive(leader, REPLY.size)
    left = sum(REPLY.unpack(piece)[1:])
    while piece or left:
        left -= (size := min(left, 1 << 16))
        yield piece + receive(leader, size)
        piece = b""


def lease_holder(lease: str) -> str:
    # Other members start sooner and stay smaller without these.
    import json
    import ssl
    import urllib.request

    namespace, _, name = lease.partition("/")
    host = os.environ["KUBERNETES_SERVICE_HOST"]
    server = f"https://{f'[{host}]' if ':' in host else host}:{os.environ['KUBERNETES_SERVICE_PORT']}"
    request = urllib.request.Request(
        f"{server}/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}",
        headers={"Authorization": "Bearer " + (ACCOUNT / "token").read_text()},
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.load_verify_locations(ACCOUNT / "ca.crt")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPSHandler(context=tls))
    with direct.open(request, timeout=5) as answer:
        if not (holder := json.load(answer)["spec"].get("holderIdentity")):
            raise ConnectionError("nobody holds the Lease")
        return str(holder)


class Relay:
    def __init__(self, address: str) -> None:
        self.address = address
        # Only a ping ends with the client's id in every version.
        self.client, self.mounted = b"", False
        self.moving = False

    def dial(self) -> socket.socket:
        scheme, _, lease = self.address.partition("://")
        host, _, port = (lease_holder(lease) if scheme == "k8s" else self.address).rpartition(":")
        leader = socket.create_connection((host.strip("[]"), int(port)), CONNECT_SECONDS)
        leader.settimeout(REPLY_SECONDS)
        return leader

    def check(self, leader: socket.socket, start: bytes) -> None:
        client = self.client
        if self.mounted and client:
            known = b"".join(exchange(leader, start, QUERY, arguments(kind("84" + ID), 1, client)))
            if client not in known and self.mounted:
                os._exit(0)

    def carry(self, member: socket.socket, leader: socket.socket) -> None:
        checked = -float("inf")
        # A leader sends nothing unasked, so it can only have closed.
        while leader not in select.select([member, leader], [], [])[0]:
            start, called, size, attached = CALL.unpack(receive(member, CALL.size))
            body = receive(member, size)
            if called == PING:
                self.client = body[-CLIENT_ID_BYTES:]
            if called in (UNMOUNT, UNMOUNT_LATER):
                self.mounted = False
            # A disk must not be registered either: the leader would drop its keys when this client expires.
            if called in (REMOUNT, MOUNT_DISK) or time.monotonic() - checked > CHECK_SECONDS:
                self.check(leader, start)
                checked = time.monotonic()
            if called == REMOUNT:
                body = arguments(int.from_bytes(body[:4], "little"), 0, self.client)
            # Mooncake's own worker would take some of the mover's tasks, and its transfers can outlive their calls. It now asks for none.
            self.moving = self.moving or start == FROM_MOVER
            if called == FETCH and self.moving and start != FROM_MOVER:
                body = body[:-8] + bytes(8)
            for piece in exchange(leader, start, called, body, receive(member, attached)):
                if called == MOUNT:
                    # A member that tries its start again has a new id.
                    self.client, self.mounted = self.client if self.client in body else b"", True
                member.sendall(piece)

    def serve(self, member: socket.socket) -> None:
        try:
            with member, self.dial() as leader:
                self.carry(member, leader)
        except ConnectionResetError:
            pass
        except OSError as error:
            print(f"cannot reach the leader at {self.address}: {error}", file=sys.stderr, flush=True)


def main() -> None:
    """Serve the listener that is passed by number, until the member closes standard input."""
    listener, relay = socket.socket(fileno=int(sys.argv[1])), Relay(sys.argv[2])
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        threading.Thread(target=relay.serve, args=(listener.accept()[0],), daemon=True).start()


main()
