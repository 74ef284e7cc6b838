"""A real Mooncake client that takes one order on each line. Every value follows from its tenant and key."""

import ctypes
import hashlib
import json
import os
import random
import sys
import threading
import time

from mooncake.store import MooncakeDistributedStore

TENANT, MEMORY, UNTOUCHED = os.environ["MOONCAKE_TENANT_ID"], 64 << 20, 0xEE
store = MooncakeDistributedStore()
host, leader = os.environ["MOONCAKE_LOCAL_HOSTNAME"], os.environ["MOONCAKE_MASTER"]
while store.setup(host, "P2PHANDSHAKE", 0, 1 << 20, "tcp", "", leader, tenant_id=TENANT):
    time.sleep(0.2)
memory = bytearray(MEMORY)
base = ctypes.addressof(ctypes.c_char.from_buffer(memory))
assert store.register_buffer(base, MEMORY) == 0
totals = {"moved": 0, "wrong": 0}


def value(key, size):
    return hashlib.sha256(f"{TENANT}/{key}".encode()).digest() * (size // 32)


def move(call, keys, size, buffers):
    piece, started = size // buffers, time.monotonic()
    places = [[base + i * size + j * piece for j in range(buffers)] for i in range(len(keys))]
    codes = call(keys, places, [[piece] * buffers] * len(keys))
    return codes, {"took": int((time.monotonic() - started) * 1e9), "moved": sum(code >= 0 for code in codes)}


def put(keys, size, buffers=1):
    for i, key in enumerate(keys):
        memory[i * size : (i + 1) * size] = value(key, size)
    return move(store.batch_put_from_multi_buffers, keys, size, buffers)[1]


def get(keys, size, buffers=1):
    """Afterwards the memory is marked, so that late() sees any byte that still arrives."""
    codes, result = move(store.batch_get_into_multi_buffers, keys, size, buffers)
    wrong = sum(codes[i] >= 0 and memory[i * size : (i + 1) * size] != value(key, size) for i, key in enumerate(keys))
    ctypes.memset(base, UNTOUCHED, len(keys) * size)
    return {**result, "wrong": wrong}


def late(keys, size, **_):
    return {"wrong": sum(memory.count(UNTOUCHED, i * size, (i + 1) * size) != size for i in range(len(keys)))}


def churn_for_ever(size):
    """Keeps writing new keys, so that the member's memory changes hands, and reads recent ones back."""
    batches = []
    while True:
        batches = [*batches[-5:], [f"churn-{random.getrandbits(64)}" for _ in range(16)]]
        put(batches[-1], size)
        read = get(keys := random.choice(batches), size)
        time.sleep(0.2)
        totals["moved"] += read["moved"]
        totals["wrong"] += read["wrong"] + late(keys, size)["wrong"]


def churn(size, **_):
    threading.Thread(target=churn_for_ever, args=(size,), daemon=True).start()
    return {}


def report(**_):
    return totals


for line in sys.stdin:
    order = json.loads(line)
    names = [f"{order['name']}-{i}" for i in range(order["count"])]
    print("answer", json.dumps(globals()[order["do"]](keys=names, size=order["size"], buffers=order["buffers"] or 1)), flush=True)
