"""Fail if the member's REST server takes a connection and then stays silent."""

import socket
import sys

try:
    with socket.create_connection(("127.0.0.1", int(sys.argv[1])), timeout=4) as server:
        # A running server closes its side in turn. That needs no leader, and logs nothing.
        server.shutdown(socket.SHUT_WR)
        server.recv(1)
except ConnectionError:
    pass  # The port opens only once the segment is mounted, which may take any time.
