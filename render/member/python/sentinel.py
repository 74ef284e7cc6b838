"""Once evicted, last for as long as the member beside this Pod has its memory mounted."""

import signal
import socket
import sys
import time

host, port, path = sys.argv[1:]
signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
signal.sigwait({signal.SIGTERM})
failures = 0
while failures < 5:
    try:
        with socket.create_connection((host, int(port)), timeout=2) as member:
            member.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
            if b" 503 " in member.recv(32):
                break
        failures = 0
    except OSError:
        failures += 1
    time.sleep(0.5)
