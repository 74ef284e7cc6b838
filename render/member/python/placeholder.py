"""Answers the kubelet on the member's port until the member does. Mounting can take minutes, and holds the interpreter's lock."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import socket


class Placeholder:
    def __init__(self, port: int, ipv6: bool) -> None:
        with socket.create_server(("", port), family=socket.AF_INET6 if ipv6 else socket.AF_INET) as listener:
            orphaned, self.lifeline = os.pipe()
            self.process = os.fork()
            if not self.process:
                os.close(self.lifeline)
                while orphaned not in select.select([listener.fileno(), orphaned], [], [])[0]:
                    with contextlib.suppress(OSError), listener.accept()[0] as peer:
                        peer.settimeout(1)
                        status = b"200 OK" if peer.recv(1 << 16).startswith(b"GET /alive ") else b"503 Mounting"
                        peer.sendall(b"HTTP/1.0 %s\r\nContent-Length: 0\r\n\r\n" % status)
                os._exit(0)

    def dismiss(self) -> None:
        if self.process:
            os.kill(self.process, signal.SIGKILL)
            os.waitpid(self.process, 0)
            self.process = 0
