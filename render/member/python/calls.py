"""The calls with which a mover has the leader move a key. The key stays readable, and keeps its place in the order of eviction."""

from __future__ import annotations

import json
import socket
import struct
from collections.abc import Iterator
from typing import NamedTuple

from wire import CALL, FROM_MOVER, ID, REPLY, TEXT, function, kind

MEMORY = f"fdfd0404{TEXT}{TEXT}ffff"
REPLICA = f"fd0486{MEMORY}{MEMORY}fd{TEXT}04fffd{ID}04{TEXT}fffd{TEXT}04040401ffff01ff"
# Lengths take four bytes each.
OPTIONS = b"\x10"
DRAINING, TASK_DONE = 2, 3
REPLY_SECONDS = 60


class Key(NamedTuple):
    tenant: str
    name: str
    # The leader's id for its move, in hexadecimal. A key that was listed has none.
    task: str = ""


class Place(NamedTuple):
    endpoint: str
    address: int
    size: int


class Refused(Exception):
    """Has Mooncake's error code."""


class Unknown(Exception):
    """The leader has answered in a form that may mean something else."""


def text(value: str) -> bytes:
    encoded = value.encode(errors="surrogateescape")
    return struct.pack("<I", len(encoded)) + encoded


class Leader:
    """One connection, and so one leader. Any other fault than a refusal is an OSError, after which it is of no use."""

    def __init__(self, port: int, client: bytes, segment: str) -> None:
        self.client, self.segment = client, segment
        self.connection = socket.create_connection(("127.0.0.1", port), REPLY_SECONDS)
        self.replies = self.connection.makefile("rb")
        self.unread, self.width = 0, 1

    def read(self, size: int) -> bytes:
        self.unread -= size
        if len(data := self.replies.read(size)) < size:
            raise ConnectionResetError
        return data

    def number(self, size: int) -> int:
        return int.from_bytes(self.read(size), "little")

    def text(self) -> str:
        return self.read(self.number(self.width)).decode(errors="surrogateescape")

    def call(self, name: str, takes: str, arguments: bytes, gives: str = "fa") -> None:
        """Leave the result to be read. A later release may add fields at its end, which are skipped."""
        self.read(self.unread)
        body = struct.pack("<I", kind(takes) | 1) + OPTIONS + arguments
        self.connection.sendall(CALL.pack(FROM_MOVER, function(name), len(body), 0) + body)
        start, size, attached = REPLY.unpack(self.read(REPLY.size))
        self.unread = size + attached
        if start[2]:
            raise ConnectionRefusedError(f"the leader does not take {name}")
        if (given := self.number(4)) & ~1 != kind(f"87{gives}01"):
            raise Unknown(f"this release of Mooncake answers {name} in an unknown form")
        options = self.number(given & 1)
        self.read((0, 2, 4, 8)[options & 3])
        while options & 4 and self.number(1):
            pass
        self.width = 1 << (options >> 3 & 3)
        if not self.number(1):
            raise Refused(self.number(4) - (1 << 32))

    def replica(self) -> Place | None:
        """Return None for one that is not in memory."""
        self.read(8)
        medium, place = self.number(1), None
        if medium < 2:
            size, address, _, endpoint = self.number(8), self.number(8), self.text(), self.text()
            place = Place(endpoint, address, size) if medium == 0 else None
        else:
            self.read(24 if medium == 3 else 0)
            self.text()
            self.read({2: 8, 3: 0, 4: 28}[medium])
        self.read(4)
        return place

    def drains(self) -> bool:
        try:
            self.call("QuerySegmentStatus", TEXT, text(self.segment), "01")
        except Refused:
            return False
        return self.number(4) == DRAINING

    def tasks(self, most: int) -> list[Key]:
        """Take keys from the drain job. It names only those that nobody is reading, and does not count that as a use."""
        self.call("FetchTasks", f"fd{ID}04ff", self.client + struct.pack("<Q", most), f"84fd{ID}01{TEXT}0302ff")
        keys = []
        for _ in range(self.number(self.width)):
            task, _, payload, _ = self.read(16), self.read(4), json.loads(self.text(), strict=False), self.read(12)
            keys.append(Key(payload["tenant_id"], payload["key"], task.hex()))
        return keys

    def finish(self, key: Key) -> None:
        """Report a dropped key as done too. A job that fails would open the segment to puts again."""
        report = bytes.fromhex(key.task) + struct.pack("<i", TASK_DONE) + text("")
        self.call("MarkTaskToComplete", f"fd{ID}fd{ID}01{TEXT}ffff", self.client + report)

    def listing(self, tenant: str, endpoint: str) -> Iterator[Key]:
        """Yield a tenant's keys at one member. To the leader that is a read of all of the tenant's keys, wherever they are."""
        self.call("GetReplicaListByRegex", f"fd{TEXT}{TEXT}ff", text("^") + text(tenant), f"82{TEXT}84{REPLICA}")
        for _ in range(self.number(self.width)):
            name, places = self.text(), [self.replica() for _ in range(self.number(self.width))]
            if any(place and place.endpoint == endpoint for place in places):
                yield Key(tenant, name)

    def start(self, key: Key, target: str) -> tuple[Place, Place | None]:
        """Pin the key, and reserve its new place. It has none if the target holds a replica already."""
        arguments = self.client + b"".join(map(text, (key.name, key.tenant, self.segment, target)))
        self.call("MoveStart", f"fd{ID}{TEXT * 4}ff", arguments, f"fd{REPLICA}85{REPLICA}ff")
        source = self.replica()
        assert source
        return source, self.replica() if self.number(1) else None

    def end(self, key: Key) -> None:
        self.call("MoveEnd", f"fd{ID}{TEXT}{TEXT}ff", self.client + text(key.name) + text(key.tenant))

    def revoke(self, key: Key) -> None:
        self.call("MoveRevoke", f"fd{ID}{TEXT}{TEXT}ff", self.client + text(key.name) + text(key.tenant))

    def remove(self, key: Key) -> None:
        """Remove a key unless it is being read."""
        self.call("Remove", f"fd{TEXT}0b{TEXT}ff", text(key.name) + b"\0" + text(key.tenant))
