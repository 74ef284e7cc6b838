"""A real Mooncake client. Each line of input is a request, and gets one line on the descriptor given."""

import hashlib
import json
import os
import random
import sys
import threading
import time

from mooncake.store import MooncakeDistributedStore

BATCH = 250
churned = dict(right=0, wrong=0)


def value(key, size):
    return hashlib.shake_128(key.encode()).digest(size)


def batches(prefix, count):
    for first in range(0, count, BATCH):
        yield [f"{prefix}-{number}" for number in range(first, min(first + BATCH, count))]


def stream(prefix, count, size):
    return dict(right=sum(len(keys) * (store.put_batch(keys, [value(key, size) for key in keys]) == 0) for keys in batches(prefix, count)))


def scan(prefix, count, size):
    right = wrong = 0
    for keys in batches(prefix, count):
        codes = store.batch_is_exist(keys)
        if min(codes) < 0:
            return dict(failed=True)
        held = [key for key, code in zip(keys, codes, strict=True) if code]
        for key, got in zip(held, store.get_batch(held) if held else [], strict=False):  # A failed batch is empty.
            right, wrong = right + (got == value(key, size)), wrong + (bool(got) and got != value(key, size))
    return dict(right=right, wrong=wrong)


def churn(prefix, count, size):
    """Puts, removes and reads keys of many sizes, so that the same memory keeps changing hands. It rests while puts are refused."""
    while True:
        number, rest = random.randrange(count), 0.01
        key = f"{prefix}-{number}"
        if random.random() < 0.1:
            store.remove(key)
        elif store.is_exist(key) != 1:
            rest = 0.2 if store.put(key, value(key, size * (1 + number % 8))) else rest
        elif got := store.get(key):
            churned["right" if got == value(key, size * (1 + number % 8)) else "wrong"] += 1
        time.sleep(rest)


def each(action, prefix, count, size):
    right = wrong = 0
    for key in (f"{prefix}-{number}" for number in range(count)):
        if action == "put":
            right += store.put(key, value(key, size)) == 0
        elif action in ("remove", "release"):
            right += store.remove(key, action == "remove") == 0
        elif (held := store.is_exist(key)) < 0:
            return dict(failed=True)
        elif held and (got := store.get(key)):
            right, wrong = right + (got == value(key, size)), wrong + (got != value(key, size))
    return dict(right=right, wrong=wrong)


def answer(action, **keys):
    if action == "churn":
        threading.Thread(target=churn, kwargs=keys, daemon=True).start()
    if action in ("churn", "report"):
        return churned
    if action in ("stream", "scan"):
        return (stream if action == "stream" else scan)(**keys)
    return each(action, **keys)


master, tenant, descriptor = sys.argv[1:]
while (store := MooncakeDistributedStore()).setup("127.0.0.1", "P2PHANDSHAKE", 0, 32 << 20, "tcp", "", master, tenant_id=tenant):
    time.sleep(0.2)
with os.fdopen(int(descriptor), "w") as replies:
    for line in sys.stdin:
        print(json.dumps(answer(**json.loads(line))), file=replies, flush=True)
