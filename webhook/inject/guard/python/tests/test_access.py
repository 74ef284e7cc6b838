import socket
import unittest
from unittest import mock

from kvcache_guard import access, sockets


class Access(unittest.TestCase):
    def test_an_open_connection_ends_only_after_new_ones_have_kept_failing(self):
        with socket.create_server(("127.0.0.1", 0)) as leader, socket.create_connection(leader.getsockname()) as client:
            client.set_inheritable(True)
            port, strikes = leader.getsockname()[1], {}
            only_this_port = mock.patch.object(sockets, "LEADER", range(port, port + 1))
            with leader.accept()[0] as served, only_this_port, mock.patch.object(access, "log"):
                for turn in range(2 * access.STRIKES):
                    if turn == access.STRIKES:
                        leader.close()
                    client.sendall(b"x")
                    self.assertEqual(served.recv(1), b"x")
                    strikes = access.check(strikes)
                self.assertEqual(served.recv(1), b"")
