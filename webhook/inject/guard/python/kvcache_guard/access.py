"""Gives up a leader that this Pod may no longer reach. Most network plugins apply a policy only to new connections."""

from __future__ import annotations

import contextlib
import socket
import struct
import time

from . import log, sockets

# A leader that is merely busy or changing takes a connection again well within this.
PERIOD_SECONDS, STRIKES = 10.0, 3


def admits(peer: bytes) -> bool:
    with socket.socket(family := struct.unpack_from("H", peer)[0]) as probe:
        probe.settimeout(PERIOD_SECONDS / 4)
        host = socket.inet_ntop(family, peer[4:8] if family == socket.AF_INET else peer[8:24])
        return probe.connect_ex((host, int.from_bytes(peer[2:4], "big"))) == 0


def check(strikes: dict[bytes, int]) -> dict[bytes, int]:
    """Return how often in a row each leader that has a connection has refused another."""
    peers = {connection.peer(sockets.LEADER) for connection in sockets.to(sockets.LEADER)}
    strikes = {peer: strikes.get(peer, 0) + 1 for peer in peers if peer and not admits(peer)}
    for connection in sockets.to(sockets.LEADER):
        if (count := strikes.get(connection.peer(sockets.LEADER), 0)) >= STRIKES:
            connection.end()
            if count == STRIKES:
                log("the leader takes no new connection from this Pod, as when a NetworkPolicy shuts it out; ending an open one")
    return strikes


def follow() -> None:
    strikes: dict[bytes, int] = {}
    while True:
        time.sleep(PERIOD_SECONDS)
        with contextlib.suppress(OSError):
            strikes = check(strikes)
