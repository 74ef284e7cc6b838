"""Keeps a member that is to stop in the store while its keys move, as the operator orders."""

from __future__ import annotations

import asyncio
import contextlib
import json
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable

from journal import FOLDER, JOURNAL, ORDER, Journal, Order, replace

# Without an order for so long, a member stops if no key moves either, and one that rests mounts again.
SILENCE_SECONDS, REST_SECONDS = 30, 600
MOST_STARTS = 5


class Departure:
    def __init__(self, seconds: int, mover: list[str], unmount: Callable[[], Awaitable[None]], restart: Callable[[], None]) -> None:
        self.seconds, self.arguments, self.unmount, self.restart = seconds, mover, unmount, restart
        self.state, self.unable = "Mounted", "" if seconds else "it does not move keys"
        self.order: Order | None = None
        self.mover: subprocess.Popen[bytes] | None = None
        self.leaving: asyncio.Future[None] | None = None
        self.over, self.heard = False, time.monotonic()
        self.starts, self.count = 0, 0
        JOURNAL.unlink(missing_ok=True)

    def progress(self) -> dict[str, object]:
        journal = Journal.load()
        shown = {name: getattr(journal, name) for name in ("ready", "movedKeys", "movedBytes", "droppedKeys", "swept")}
        job = self.order.job if self.order else ""
        return {**shown, "state": self.state, "segment": self.arguments[1], "job": job, "unable": self.unable}

    def obey(self, text: str) -> None:
        action, self.heard = json.loads(text)["action"], time.monotonic()
        if action == "Resume" and self.state == "Resting":
            self.restart()
        elif action == "Move":
            self.order = Order.parse(text)
            replace(ORDER, text)
            self.begin()
        elif action == "Stop":
            self.over = True
            self.begin()

    def begin(self) -> asyncio.Future[None]:
        """Return the departure, which may be under way. It ends with the member unmounted."""
        if not self.leaving:
            self.state, self.heard = "Moving", time.monotonic()
            self.leaving = asyncio.ensure_future(self.leave())
        return self.leaving

    async def leave(self) -> None:
        deadline = time.monotonic() + self.seconds
        while not self.over and not self.unable and time.monotonic() < min(deadline, self.heard + SILENCE_SECONDS):
            if self.order:
                self.tend_mover()
            await asyncio.sleep(0.05)
        self.state = "Stopping"
        await asyncio.to_thread(self.end_mover)
        await self.unmount()
        self.state = "Resting"
        self.resume_if_forgotten()

    def tend_mover(self) -> None:
        journal = Journal.load()
        if (count := journal.movedKeys + journal.droppedKeys) != self.count:
            self.starts, self.count, self.heard = 0, count, time.monotonic()
        if self.mover and self.mover.poll() is None:
            return
        if journal.unable or self.starts == MOST_STARTS:
            self.unable = journal.unable or "its mover keeps failing; the member's log has the cause"
            return
        self.starts += 1
        self.mover = subprocess.Popen([sys.executable, "-B", str(FOLDER / "mover.py"), *self.arguments], stdin=subprocess.PIPE)

    def end_mover(self, patience: float = 3) -> None:
        if self.mover:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self.mover.communicate(timeout=patience)
            self.mover.kill()
            self.mover.wait()

    def resume_if_forgotten(self) -> None:
        if time.monotonic() > self.heard + REST_SECONDS:
            self.restart()
        asyncio.get_running_loop().call_later(REST_SECONDS / 10, self.resume_if_forgotten)
