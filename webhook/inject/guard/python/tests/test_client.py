"""The client here is a stand-in with the real one's signatures. tests/transfers runs the real one."""

import os
import random
from types import SimpleNamespace
from unittest import mock

from case import Case
from kvcache_guard import batches, client, connector, identity, settings


class ReplicateConfig:
    group_ids, replica_num = None, 1


def recorded(signature, result=0):
    def method(self, *args, **kwargs):
        self.calls.append((args, kwargs, os.environ.get("MC_TCP_MAX_QUEUED_TRANSFERS_PER_PEER")))
        return result(*args, *kwargs.values()) if callable(result) else result

    method.__doc__ = f"name(self: mooncake.store.MooncakeDistributedStore, {signature})"
    return method


class MooncakeDistributedStore:
    def __init__(self):
        self.calls = []

    setup = recorded("config: dict")
    put = recorded("key: str, value: Buffer")
    is_exist = recorded("arg0: str")
    a_later_method = recorded("keys: list[str]")
    register_buffer = recorded("buffer_ptr: int, size: int")
    batch_get_replica_desc = recorded("keys: list[str]", dict.fromkeys)
    batch_put_from = recorded("keys: list[str], buffer_ptrs: list[int], sizes: list[int]", lambda _, places, *rest: places)


class Client(Case):
    def connect(self, stores=True, protocol="tcp"):
        self.enter(mock.patch.dict(os.environ, MC_TCP_MAX_QUEUED_TRANSFERS_PER_PEER="999"))
        self.enter(mock.patch.object(identity, "resolve", lambda _: identity.Scope("P/", stores)))
        client.patch(module := SimpleNamespace(MooncakeDistributedStore=MooncakeDistributedStore))
        store = module.MooncakeDistributedStore()
        store.setup({"protocol": protocol, "master": settings.LOCK + "leader:1"})
        return store

    def test_setup_unlocks_the_address_and_shortens_its_own_queue_alone(self):
        self.assertEqual(self.connect().calls, [(({"protocol": "tcp", "master": "leader:1"},), {}, "1")])
        self.assertEqual(os.environ["MC_TCP_MAX_QUEUED_TRANSFERS_PER_PEER"], "999")

    def test_an_engine_that_names_no_tenant_gets_its_own(self):
        self.enter(mock.patch.dict(os.environ, KVCACHE_GUARD='{"tenant": "chat.1.s"}'))
        store = self.connect()
        store.setup("host", protocol="ascend"), store.setup("host", tenant_id="named")
        self.assertEqual(store.calls[0][0][0]["tenant_id"], "chat.1.s")
        self.assertEqual([call[1]["tenant_id"] for call in store.calls[1:]], ["chat.1.s", "named"])

    def test_every_key_gets_the_prefix_and_no_caller_sees_it(self):
        store = self.connect()
        store.put("a", b"v"), store.put(key="a", value=b"v"), store.is_exist("a"), store.a_later_method(("a",)), store.register_buffer(1, 2)
        self.assertEqual(store.batch_get_replica_desc(["a"]), {"a": None})
        self.assertEqual(
            [call[0] or call[1] for call in store.calls[1:]],
            [
                ("P/a", b"v"),
                {"key": "P/a", "value": b"v"},
                ("P/a",),
                (["P/a"],),
                (1, 2),
                (["P/a"],),
            ],
        )

    def test_a_long_batch_goes_in_parts_over_tcp_each_with_its_own_groups(self):
        keys, config = [str(number) for number in range(1200)], ReplicateConfig()
        config.group_ids, config.replica_num = keys, 2
        for protocol, parts in (("tcp", 3), ("rdma", 1)):
            store = self.connect(protocol=protocol)
            self.assertEqual(store.batch_put_from(keys, list(range(1200)), [8] * 1200, config), list(range(1200)))
            self.assertEqual(len(store.calls), 1 + parts)
            for (sent, _, _, given), _, _ in store.calls[1:]:
                self.assertEqual((given.group_ids, given.replica_num), (sent, 2))
        self.assertIs(config.group_ids, keys)

    def test_a_client_that_stores_nothing_sends_only_the_warm_up(self):
        store = self.connect(stores=False)
        self.assertEqual((store.put("a", b"v"), store.batch_put_from(["a", "b"], [5, 6], [1, 1])), (0, [0, 0]))
        store.put(client.WARM_UP + "1", b"v")
        self.assertEqual([call[0][0] for call in store.calls[1:]], ["P/" + client.WARM_UP + "1"])


class Batches(Case):
    def test_parts_cover_a_batch_within_the_limits(self):
        dice = random.Random(1)
        for _ in range(50):
            sizes = [[dice.choice([1, 1 << 16, 1 << 22])] * dice.choice([1, 80]) for _ in range(dice.randrange(1, 1500))]
            parts = [sizes[part] for part in batches.parts(sizes)]
            self.assertEqual(sum(parts, []), sizes)
            for part in parts:
                within = (
                    len(part) <= batches.MAX_KEYS
                    and sum(map(len, part)) <= batches.MAX_BUFFERS
                    and sum(map(sum, part)) <= batches.MAX_BYTES
                )
                self.assertTrue(part and (within or len(part) == 1))

    def test_only_a_wait_in_vain_ends_a_batch(self):
        for seconds, code, want in ((9, -707, [-707, -800]), (0, -707, [-707, -707]), (9, -1700, [-1700, -1700])):
            with mock.patch("time.monotonic", side_effect=[0, seconds] * 2):
                self.assertEqual(batches.in_parts([batches.MAX_BYTES] * 2, lambda _, code=code: [code]), want)


class Connector(Case):
    def test_the_store_comes_after_the_engines_own_connectors_and_only_once(self):
        store = {"kv_connector": "Store", "kv_role": "kv_both", "kv_load_failure_policy": "recompute"}
        self.assertEqual(connector.joined({}, store), store)
        for name, policy in (("NixlConnector", "recompute"), ("LMCacheConnectorV1", "fail")):
            both = connector.joined({"kv_connector": name, "engine_id": "e", "kv_load_failure_policy": "fail"}, store)
            self.assertEqual(
                both["kv_connector_extra_config"]["connectors"], [{"kv_connector": name}, {"kv_connector": "Store", "kv_role": "kv_both"}]
            )
            self.assertEqual((both["kv_connector"], both["engine_id"], both["kv_load_failure_policy"]), ("MultiConnector", "e", policy))
            self.assertIs(connector.joined(both, store), both)
