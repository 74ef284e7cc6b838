"""Prints the Unix time at which HOST:PORT takes connections again, after it has failed to."""

import socket
import sys
import time

address = socket.gethostbyname(sys.argv[1]), int(sys.argv[2])


def reachable() -> bool:
    try:
        socket.create_connection(address, timeout=0.05).close()
    except OSError:
        return False
    return True


give_up = time.monotonic() + 60
for state in False, True:
    while reachable() != state:
        if time.monotonic() > give_up:
            sys.exit(f"{address} did not go away and come back")
        time.sleep(0.02)
print(time.time())
