"""Run the store's member behind its relay, and start it afresh whenever the relay ends.

A transfer names only a port and an address. New ones leave an earlier leader's transfers nowhere to land.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
import random
import signal
import socket
import stat
import subprocess
import sys
from pathlib import Path

RELAY = sys.argv.pop(1)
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
if "MC_MIN_RPC_PORT" not in os.environ:
    os.environ["MC_MIN_RPC_PORT"] = str(FIRST_PORT + PART * PART_PORTS)
    os.environ["MC_MAX_RPC_PORT"] = str(FIRST_PORT + (PART + 1) * PART_PORTS - 1)
from mooncake import mooncake_store_service as service  # type: ignore[import-not-found]  # noqa: E402


def start_afresh(relay: subprocess.Popen[bytes], stopping: object) -> None:
    relay.wait()
    # A signal must wait for the next start's handler, since the first process of a container drops it otherwise.
    if isinstance(stopping, asyncio.Event):
        if stopping.is_set():
            return
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    print("the leader does not know this member's memory; starting again with new memory and ports", file=sys.stderr, flush=True)
    os.execve(sys.executable, COMMAND, NEXT_ENVIRONMENT)


class Member(service.MooncakeStoreService):  # type: ignore[misc]
    async def start_store_service(self, *args: object, **kwargs: object) -> bool:
        self.start_relay(kwargs.get("shutdown_event"))
        return bool(await super().start_store_service(*args, **kwargs))

    def start_relay(self, stopping: object) -> None:
        """The relay is a process, since some of Mooncake's calls hold the interpreter's lock while they wait for the leader."""
        with socket.create_server(("127.0.0.1", 0)) as listener:
            command = [sys.executable, "-I", "-c", RELAY, str(listener.fileno()), self.config.master_server_address]
            relay = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, pass_fds=[listener.fileno()])
            self.config.master_server_address = f"127.0.0.1:{listener.getsockname()[1]}"
        assert relay.stdout
        asyncio.get_running_loop().add_reader(relay.stdout, start_afresh, relay, stopping)


service.MooncakeStoreService = Member
asyncio.run(service.main())
