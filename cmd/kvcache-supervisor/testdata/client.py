"""A real Mooncake client. Each line of input is a request, and gets one line on the descriptor given."""

import hashlib
import json
import os
import sys
import time

from mooncake.store import MooncakeDistributedStore


def value(key, size):
    return hashlib.shake_128(key.encode()).digest(size)


def answer(action, prefix, count, size):
    right = wrong = 0
    for key in (f"{prefix}-{number}" for number in range(count)):
        if action == "put":
            right += store.put(key, value(key, size)) == 0
        elif action == "remove":
            right += store.remove(key, True) == 0
        elif (held := store.is_exist(key)) < 0:
            return dict(failed=True)
        elif held and (got := store.get(key)):
            right, wrong = right + (got == value(key, size)), wrong + (got != value(key, size))
    return dict(right=right, wrong=wrong)


master, tenant, descriptor = sys.argv[1:]
while (store := MooncakeDistributedStore()).setup("127.0.0.1", "P2PHANDSHAKE", 0, 32 << 20, "tcp", "", master, tenant_id=tenant):
    time.sleep(0.2)
with os.fdopen(int(descriptor), "w") as replies:
    for line in sys.stdin:
        print(json.dumps(answer(**json.loads(line))), file=replies, flush=True)
