"""Move a member's keys to the other members, until standard input ends.

The leader's drain job stops puts to the member and names its keys. Mooncake's own worker would move 16 a second.
"""

from __future__ import annotations

import contextlib
import itertools
import json
import os
import select
import struct
import sys
import tempfile
import time

from calls import Key, Leader, Place, Refused, Unknown
from copier import BUFFER_BYTES, Copier, now
from journal import FOLDER, ORDER, Journal, Order

BATCH_KEYS, MOST_DEATHS = 64, 3
# What is in mid-move counts twice against its quota, and so makes the leader evict.
BATCH_BYTES = min(4 * BUFFER_BYTES, int(os.environ["MOONCAKE_GLOBAL_SEGMENT_SIZE"]) // 128)
# How long the leader gets to make room. It cannot evict a key within 10 s of a read.
PATIENCE_SECONDS = 12
# Mooncake's error codes.
GONE = {-704, -710}
OVER_QUOTA = {-1700, -1701}
NO_ROOM = ""


def rest(seconds: float) -> None:
    """Exit once the member has ended, or has had enough. No key is in mid-move here."""
    if select.select([sys.stdin], [], [], seconds)[0]:
        os._exit(0)


class Mover:
    def __init__(self, relay: str, segment: str, host: str, protocol: str, devices: str) -> None:
        self.relay, self.segment = int(relay), segment
        self.journal, self.order = Journal.load(), Order.parse(ORDER.read_text())
        self.connect()
        self.copier = Copier(host, protocol, devices)
        # Since when a tenant's quota, or the lack of room, has let no key through.
        self.stuck: dict[str, float] = {}

    def connect(self) -> None:
        self.leader = Leader(self.relay, struct.pack("<QQ", *map(int, self.order.client.split("-"))), self.segment)

    def run(self) -> None:
        if self.journal.sendingTo:
            self.outwait_predecessor()
        while True:
            try:
                self.take_up()
                while True:
                    self.step()
            except OSError:
                rest(0.5)
                self.connect()

    def outwait_predecessor(self) -> None:
        """A paused target may yet take in the last mover's bytes, until the leader has dropped it."""
        self.journal.failed.append(self.journal.sendingTo)
        self.journal.deaths += 1
        self.journal.save()
        rest(self.order.clientTTLSeconds + 5)
        self.journal.sendingTo = ""

    def take_up(self) -> None:
        """Start again on the keys that the last mover or connection had in hand."""
        self.leader.drains()
        self.journal.ready = True
        keys = [Key(*key) for key in self.journal.pending]
        for key in keys:
            with contextlib.suppress(Refused):
                self.leader.revoke(key)
        self.settle(keys, give_up=self.journal.deaths >= MOST_DEATHS)

    def step(self) -> None:
        self.await_drain()
        if keys := self.leader.tasks(BATCH_KEYS):
            self.settle(keys)
        elif self.order.sweep and self.journal.swept != self.order.job:
            self.sweep(self.order)
        else:
            rest(0.05)

    def await_drain(self) -> None:
        """A moved key's memory may be free at once, so only a segment that takes no puts is safe for those who still read it."""
        rest(0)
        while not self.leader.drains():
            rest(0.05)
        self.order = Order.parse(ORDER.read_text())

    def sweep(self, order: Order) -> None:
        """Move the keys that are being read too. Their names wait in a file, so that memory does not grow with them."""
        with tempfile.TemporaryFile("w+", dir=FOLDER) as spool:
            for tenant in order.sweep:
                with contextlib.suppress(Refused):
                    spool.writelines(json.dumps(key) + "\n" for key in self.leader.listing(tenant, order.endpoint))
            spool.seek(0)
            # The listing has those that were dropped before, and they get another try.
            self.journal.droppedKeys = 0
            while keys := [Key(*json.loads(line)) for line in itertools.islice(spool, BATCH_KEYS)]:
                self.settle(keys)
        self.journal.swept = order.job
        self.journal.save()

    def settle(self, keys: list[Key], give_up: bool = False) -> None:
        """Move or drop each key."""
        self.journal.pending = [list(key) for key in keys]
        self.journal.save()
        left = [] if give_up else keys
        self.journal.droppedKeys += len(keys) - len(left)
        while left:
            self.await_drain()
            refused = self.move_some(left)
            left = list(refused) if len(refused) < len(left) else self.make_room(refused)
        for key in keys:
            if key.task:
                with contextlib.suppress(Refused):
                    self.leader.finish(key)
        self.journal.pending, self.journal.deaths = [], 0
        self.journal.save()

    def move_some(self, keys: list[Key]) -> dict[Key, str]:
        """Move what the best target with room takes. Return the others, each with its tenant if that is over its quota."""
        left, failed = dict.fromkeys(keys, NO_ROOM), self.journal.failed
        for target in sorted(self.order.targets, key=lambda each: (failed.count(each.segment), each.rank, -each.free)):
            self.move_to(target.segment, left)
            if len(left) < len(keys) or all(left.values()):
                break
        return left

    def move_to(self, target: str, left: dict[Key, str]) -> None:
        # Once the leader has dropped this member, it may give the new places to other keys.
        deadline = now() + max(self.order.clientTTLSeconds - 2, 1)
        started = self.start(target, left)
        if pairs := [(source, to) for source, to in started.values() if to]:
            self.journal.sendingTo = target
            self.journal.save()
            self.copier.copy(pairs, deadline)
            self.journal.sendingTo = ""
        for key, (source, _) in started.items():
            try:
                self.leader.end(key)
            except Refused:
                with contextlib.suppress(Refused):
                    self.leader.revoke(key)
                continue
            del left[key]
            self.journal.movedKeys += 1
            self.journal.movedBytes += source.size
            self.stuck.pop(key.tenant, None)
            self.stuck.pop(NO_ROOM, None)

    def start(self, target: str, left: dict[Key, str]) -> dict[Key, tuple[Place, Place | None]]:
        started: dict[Key, tuple[Place, Place | None]] = {}
        size, full = 0, set(left.values())
        for key in list(left):
            if key.tenant in full:
                left[key] = key.tenant
                continue
            try:
                started[key] = self.leader.start(key, target)
                size += started[key][0].size
            except Refused as refusal:
                if refusal.args[0] in GONE:
                    del left[key]
                elif refusal.args[0] in OVER_QUOTA:
                    full.add(key.tenant)
                    left[key] = key.tenant
            if size >= BATCH_BYTES:
                break
        return started

    def make_room(self, refused: dict[Key, str]) -> list[Key]:
        """Return the keys that are still worth waiting for."""
        for key, cause in refused.items():
            if cause != NO_ROOM and not self.order.evictsEarly:
                with contextlib.suppress(Refused):
                    self.leader.remove(key)
                    self.journal.droppedKeys += 1
                    return [other for other in refused if other != key]
        now = time.monotonic()
        left = [key for key, cause in refused.items() if now - self.stuck.setdefault(cause, now) < PATIENCE_SECONDS]
        self.journal.droppedKeys += len(refused) - len(left)
        rest(0.1 if left else 0)
        return left


mover = Mover(*sys.argv[1:])
try:
    mover.run()
except Unknown as error:
    mover.journal.unable = str(error)
    mover.journal.save()
    os._exit(0)
