import unittest
from unittest import mock

from kvcache_guard import client


class Retry(unittest.TestCase):
    def answers(self, name, *results):
        original = mock.Mock(side_effect=results, __doc__="")
        return client.guarded(name, original)(mock.Mock(kvcache_scope=("", True), kvcache_tcp=False), ["key"])

    def test_a_lookup_that_met_a_closed_connection_is_made_again(self):
        self.assertEqual(self.answers("batch_is_exist", [-900, -900], [-900, -900], [1, 0]), [1, 0])
        self.assertEqual(self.answers("batch_is_exist", *[[-900]] * client.RETRIES), [-900])

    def test_a_slow_failure_a_partial_one_and_a_put_are_not(self):
        self.assertEqual(self.answers("batch_is_exist", [1, -900], [1, 1]), [1, -900])
        self.assertEqual(self.answers("batch_put_from", [-900], [0]), [-900])
        with mock.patch.object(client, "AT_ONCE", -1):
            self.assertEqual(self.answers("is_exist", -900, 1), -900)
