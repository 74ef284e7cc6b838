"""Run the store's member behind its relay, and start it afresh whenever the relay ends.

A transfer names only a port and an address. New ones leave an earlier leader's transfers nowhere to land.
"""

from __future__ import annotations

import asyncio
import contextlib
import logging
import os
import random
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

from departure import Departure
from journal import FOLDER
from placeholder import Placeholder

MOVE_SECONDS, DISK_LINGER_SECONDS = int(sys.argv.pop(1)), int(sys.argv.pop(1))
HOST = os.environ["MOONCAKE_LOCAL_HOSTNAME"]
# Each start takes its ports from the next part of Mooncake's range.
FIRST_PORT, PART_PORTS, PARTS = 15000, 100, 20
PART = int(os.environ.get("KVCACHE_PORT_PART", random.randrange(PARTS)))
NEXT_ENVIRONMENT = {**os.environ, "KVCACHE_PORT_PART": str((PART + 1) % PARTS)}
COMMAND = Path("/proc/self/cmdline").read_bytes().split(b"\0")[:-1]


def close_inherited() -> None:
    """Close the last start's sockets and devices. A directory holds the disk tier's lock."""
    for descriptor in map(int, os.listdir("/proc/self/fd")):
        with contextlib.suppress(OSError):
            if descriptor > 2 and not stat.S_ISDIR(os.fstat(descriptor).st_mode):
                os.close(descriptor)


# The import opens descriptors of its own.
close_inherited()
placeholder = Placeholder(int(sys.argv[sys.argv.index("--port") + 1]), ":" in HOST)
if "MC_MIN_RPC_PORT" not in os.environ:
    os.environ["MC_MIN_RPC_PORT"] = str(FIRST_PORT + PART * PART_PORTS)
    os.environ["MC_MAX_RPC_PORT"] = str(FIRST_PORT + (PART + 1) * PART_PORTS - 1)
from aiohttp import web  # type: ignore[import-not-found]  # noqa: E402
from mooncake import mooncake_store_service as service  # type: ignore[import-not-found]  # noqa: E402

# The probes would fill it.
logging.getLogger("aiohttp.access").setLevel(logging.WARNING)


class Member(service.MooncakeStoreService):  # type: ignore[misc]
    departure: Departure | None = None

    async def start_store_service(self, *args: object, **kwargs: object) -> bool:
        self.stopping = kwargs.get("shutdown_event")
        self.start_relay()
        return bool(await super().start_store_service(*args, **kwargs))

    def start_relay(self) -> None:
        """The relay is a process, since some of Mooncake's calls hold the interpreter's lock while they wait for the leader."""
        with socket.create_server(("127.0.0.1", 0)) as listener:
            command = [sys.executable, "-BES", str(FOLDER / "relay.py"), str(listener.fileno()), self.config.master_server_address]
            self.relay = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, pass_fds=[listener.fileno()])
            self.relay_port = listener.getsockname()[1]
        self.config.master_server_address = f"127.0.0.1:{self.relay_port}"
        assert self.relay.stdout
        asyncio.get_running_loop().add_reader(self.relay.stdout, self.start_afresh)

    def start_afresh(self) -> None:
        assert self.relay.stdout
        asyncio.get_running_loop().remove_reader(self.relay.stdout)
        if self.departure:
            self.departure.over = True
            self.departure.end_mover(patience=0)
        self.relay.kill()
        self.relay.wait()
        # A signal must wait for the next start's handler, since this one's would only take note of it.
        if isinstance(self.stopping, asyncio.Event):
            if self.stopping.is_set():
                return
            signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
        placeholder.dismiss()
        print("the leader does not know this member's memory; starting again with new memory and ports", file=sys.stderr, flush=True)
        os.execve(sys.executable, COMMAND, NEXT_ENVIRONMENT)

    async def start_http_service(self, port: int) -> bool:
        """Add the operator's routes to Mooncake's, which listens only on IPv4."""
        mover = [str(self.relay_port), self.store.get_hostname(), HOST, self.config.protocol, self.config.device_name]
        # Before the release that has this method, a write ends before its bytes have arrived.
        self.recent = hasattr(self.store, "unmount_local_disk_segment")
        self.departure = Departure(MOVE_SECONDS if self.recent else 0, mover, self.unmount, self.start_afresh)

        def application(**options: object) -> web.Application:
            app = web.Application(**options)
            app.add_routes([web.get(path, self.answer) for path in ("/alive", "/ready", "/disk")] + [web.post("/move", self.answer)])
            return app

        def site(runner: web.AppRunner, host: str, port: int) -> web.TCPSite:
            return web.TCPSite(runner, None if ":" in HOST else host, port)

        service.web = SimpleNamespace(**{**vars(web), "Application": application, "TCPSite": site})
        placeholder.dismiss()
        return bool(await super().start_http_service(port))

    async def answer(self, request: web.Request) -> web.Response:
        assert self.departure
        if request.path == "/move":
            self.departure.obey(await request.text())
            return web.json_response(self.departure.progress())
        if request.path == "/disk":
            disk = await asyncio.to_thread(os.statvfs, self.config.ssd_offload_path)
            return web.json_response({"freeBytes": 0 if disk.f_files and not disk.f_favail else disk.f_bavail * disk.f_frsize})
        return web.Response(status=503 if request.path == "/ready" and self.departure.state == "Resting" else 200)

    async def unmount(self) -> None:
        if self.recent and self.config.enable_ssd_offload:
            await asyncio.to_thread(self.store.unmount_local_disk_segment, DISK_LINGER_SECONDS)
        await super().stop()

    async def stop(self) -> None:
        await (self.departure.begin() if self.departure else super().stop())


service.MooncakeStoreService = Member
asyncio.run(service.main())
