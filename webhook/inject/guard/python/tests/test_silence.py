import unittest
from unittest import mock

from kvcache_guard import deadline, sockets


class Silence(unittest.TestCase):
    def ended_after(self, seconds_for_each_connection):
        """Look twice a second at one opening connection after another, and return when the first is ended."""
        watch, connection = deadline.Watch(), mock.Mock(**{"peer.return_value": b"member"})
        for now in (look / 2 for look in range(60)):
            connection.identity.return_value = now // seconds_for_each_connection
            with mock.patch.object(sockets, "to", return_value=[connection]), mock.patch("time.monotonic", return_value=now):
                watch.end_unanswered()
            if connection.end.called:
                return now
        return None

    def test_a_member_that_answers_no_connection_is_given_up_on(self):
        self.assertEqual([self.ended_after(60), self.ended_after(3)], [deadline.PATIENCE + 0.5] * 2)

    def test_a_member_that_answers_each_of_many_is_not(self):
        self.assertEqual([self.ended_after(0.01), self.ended_after(1.1)], [None] * 2)
