"""A real Mooncake client behind a small HTTP server, for the tests to drive.

It takes its settings as an engine would: from the JSON file that MOONCAKE_CONFIG_PATH
names, as vLLM does, or else from the environment, as SGLang does.
"""

import base64
import ctypes
import hashlib
import itertools
import json
import os
import random
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from mooncake.store import MooncakeDistributedStore

FAMILY = socket.AF_INET6 if "MC_USE_IPV6" in os.environ else socket.AF_INET


def own_address(master):
    """The address that the route to the master leaves from. No packet is sent."""
    with socket.socket(FAMILY, socket.SOCK_DGRAM) as probe:
        probe.connect((master.split("://")[-1].rsplit(":", 1)[0], 1))
        return probe.getsockname()[0]


def settings():
    env = os.environ
    if "MOONCAKE_CONFIG_PATH" in env:
        with open(env["MOONCAKE_CONFIG_PATH"]) as file:
            c = json.load(file)
        master = c["master_server_address"]
        return c.get("tenant_id"), (
            own_address(master), c["metadata_server"], int(c["global_segment_size"]),
            int(c["local_buffer_size"]), c["protocol"], c.get("device_name", ""), master)
    return env.get("MOONCAKE_TENANT_ID"), (
        env["MOONCAKE_LOCAL_HOSTNAME"], env["MOONCAKE_TE_META_DATA_SERVER"],
        int(env["MOONCAKE_GLOBAL_SEGMENT_SIZE"]), 16 << 20, env["MOONCAKE_PROTOCOL"],
        env.get("MOONCAKE_DEVICE", ""), env["MOONCAKE_MASTER"])


def connect():
    while True:
        tenant, arguments = settings()
        client = MooncakeDistributedStore()
        if client.setup(*arguments, **({"tenant_id": tenant} if tenant else {})) == 0:
            return tenant, client
        time.sleep(0.5)


class Writer:
    """Puts 4 KiB every 100 ms and reads an earlier value back.

    All tenants use the same keys, and a value is a digest of its tenant and key, so
    a read of another key's or another tenant's bytes shows.
    """

    def __init__(self):
        self.lock = threading.Lock()
        self.sequence = self.acknowledged = self.wrong = 0
        self.reset()

    def reset(self):
        self.last_good = self.last_read = time.monotonic()
        self.good = self.failed = self.hits = self.last_code = self.gap = self.read_gap = 0

    @staticmethod
    def entry(number):
        key = f"writer-{number}"
        return key, hashlib.shake_128(f"{tenant}/{key}".encode()).digest(4096)

    def put(self):
        self.sequence += 1
        code = store.put(*self.entry(self.sequence))
        with self.lock:
            if code != 0:
                self.failed, self.last_code = self.failed + 1, code
                return False
            now = time.monotonic()
            self.gap, self.last_good = max(self.gap, now - self.last_good), now
            self.good, self.acknowledged = self.good + 1, self.sequence
            return True

    def verify(self):
        key, want = self.entry(random.randint(max(1, self.sequence - 300), self.sequence))
        got = store.get(key)
        with self.lock:
            self.hits += got == want
            self.wrong += bool(got) and got != want

    def run(self):
        while True:
            due = time.monotonic() + 0.1
            if self.put():
                self.verify()
            time.sleep(max(0, due - time.monotonic()))

    def read(self):
        """Reads the newest value every 100 ms, whatever becomes of the puts."""
        while True:
            key, want = self.entry(self.acknowledged)
            if store.get(key) == want:
                with self.lock:
                    now = time.monotonic()
                    self.read_gap, self.last_read = max(self.read_gap, now - self.last_read), now
            time.sleep(0.1)

    def churn(self):
        """Puts, removes and reads keys of many sizes, so that the same memory keeps changing hands."""
        while True:
            number = random.randrange(1000)
            key = f"churn-{number}"
            want = hashlib.shake_128(f"{tenant}/{key}".encode()).digest(4096 * (1 + number % 16))
            if random.random() < 0.1:
                store.remove(key)
            elif (held := store.is_exist(key)) == 0:
                store.put(key, want)
            elif held == 1 and (got := store.get(key)):
                with self.lock:
                    self.hits, self.wrong = self.hits + (got == want), self.wrong + (got != want)
            time.sleep(0.005)

    def report(self, reset=False):
        with self.lock:
            if reset:
                self.reset()
            gap = max(self.gap, time.monotonic() - self.last_good)
            return dict(good=self.good, failed=self.failed, hits=self.hits, wrong=self.wrong,
                        lastCode=self.last_code, longestGap=int(gap * 1e9),
                        longestReadGap=int(max(self.read_gap, time.monotonic() - self.last_read) * 1e9),
                        started=self.sequence, acknowledged=self.acknowledged)


class Batch:
    """One prompt as a paged engine moves it: a key for each block, and a buffer for each of its layers."""

    def __init__(self, blocks, layers, size):
        self.memory = bytearray(blocks * layers * size)
        base = ctypes.addressof(ctypes.c_char.from_buffer(self.memory))
        assert store.register_buffer(base, len(self.memory)) == 0
        self.buffers = [[base + (layer * blocks + block) * size for layer in range(layers)] for block in range(blocks)]
        self.sizes = [[size] * layers] * blocks
        self.pieces = [memoryview(self.memory)[at:at + size] for at in range(0, len(self.memory), size)]
        self.keys, self.digest = [], None

    def fill(self, source):
        for piece in self.pieces:
            piece[:] = source(len(piece))

    def timed(self, call):
        started = time.monotonic()
        codes = call(self.keys, self.buffers, self.sizes)
        return dict(took=int((time.monotonic() - started) * 1e9), moved=sum(code >= 0 for code in codes))

    def put(self):
        for key in self.keys:
            store.remove(key, True)
        return self.add()

    def add(self):
        self.keys = [f"batch-{time.time_ns()}-{block}" for block in range(len(self.buffers))]
        self.fill(random.randbytes)
        self.digest = hashlib.sha256(self.memory).digest()
        return self.timed(store.batch_put_from_multi_buffers)

    def get(self):
        self.fill(bytes)
        return dict(self.timed(store.batch_get_into_multi_buffers), right=hashlib.sha256(self.memory).digest() == self.digest)

    def copy(self, host, port):
        """Sends the same buffers over one plain TCP connection, and takes them back."""
        with socket.create_connection((host, port)) as peer:
            started = time.monotonic()
            for piece in self.pieces:
                peer.sendall(piece)
            moved = sum(peer.recv_into(piece, 0, socket.MSG_WAITALL) for piece in self.pieces) // sum(self.sizes[0])
            took = int((time.monotonic() - started) * 1e9)
        return dict(took=took, moved=moved, right=hashlib.sha256(self.memory).digest() == self.digest)


def numbered(prefix, first, end, size):
    """Yields a few hundred keys at a time, each with a value that no other key or tenant has."""
    for start in range(first, end, 256):
        keys = [f"{prefix}-{number}" for number in range(start, min(start + 256, end))]
        yield keys, [hashlib.shake_128(f"{tenant}/{key}".encode()).digest(size) for key in keys]


def answer_keys(action, arguments):
    right = wrong = 0
    for keys, values in numbered(**arguments):
        if action == "put":
            right += len(keys) * (store.put_batch(keys, values) == 0)
            continue
        if action == "remove":
            right += store.batch_remove(keys, True).count(0)
            continue
        held = {key: want for key, want, code in zip(keys, values, store.batch_is_exist(keys), strict=True) if code == 1}
        for want, got in zip(held.values(), store.get_batch(list(held)) if held else [], strict=False):  # A failed batch is empty.
            right, wrong = right + (got == want), wrong + (bool(got) and got != want)
    return dict(hits=right, wrong=wrong)


def read_through(count, size, reads, seconds):
    """Reads keys at random and at an even pace, and puts each one that it misses."""
    started, hits, value = time.monotonic(), 0, bytes(size)
    for number in range(reads):
        time.sleep(max(0, started + seconds * number / reads - time.monotonic()))
        key = f"set-{random.randrange(count)}"
        if store.is_exist(key) == 1:
            hits += 1
        else:
            store.put(key, value)
    return dict(hits=hits)


def replay(requests, size):
    """Serves prompts as an engine does: it reads the leading blocks that the store has, and puts those that it lacks."""
    hits = wrong = 0
    for ids in requests:
        values = {f"block-{each}": hashlib.shake_128(f"{tenant}/{each}".encode()).digest(64) * (size // 64) for each in ids}
        held = dict(zip(values, store.batch_is_exist(list(values)), strict=False))
        leading = list(itertools.takewhile(lambda key, held=held: held.get(key) == 1, values))
        got = list(itertools.takewhile(bool, store.get_batch(leading) if leading else []))
        hits, wrong = hits + len(got), wrong + sum(value != values[key] for key, value in zip(leading, got, strict=False))
        if lacking := [key for key in values if held.get(key) == 0]:
            store.put_batch(lacking, [values[key] for key in lacking])
    return dict(hits=hits, wrong=wrong)


def answer_batch(action, arguments):
    if action == "new":
        batches.append(Batch(**arguments))
        return {}
    return getattr(batches[-1], action)(**arguments)


def answer(route, key, body):
    if route == "/batch":
        return answer_batch(key, json.loads(body))
    if route == "/keys":
        return answer_keys(key, json.loads(body))
    if route == "/read-through":
        return read_through(**json.loads(body))
    if route == "/replay":
        return replay(**json.loads(body))
    if route == "/put":
        return dict(code=store.put(key, body))
    if route == "/get":
        return dict(value=base64.b64encode(store.get(key)).decode())
    if route == "/exists":
        return dict(code=store.is_exist(key))
    if route == "/remove":
        return dict(code=store.remove(key, True))
    if route == "/start":
        writing.start()
    if route == "/read":
        threading.Thread(target=writer.read, daemon=True).start()
    if route == "/churn":
        threading.Thread(target=writer.churn, daemon=True).start()
    return writer.report(reset=route in ("/start", "/reset"))


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        url = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        reply = json.dumps(answer(url.path, dict(parse_qsl(url.query)).get("key"), body)).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_):
        pass


tenant, store = connect()
writer = Writer()
batches = []  # A transfer that was given up on may still write to its memory, so none is freed.
writing = threading.Thread(target=writer.run, daemon=True)
ThreadingHTTPServer.address_family = FAMILY
ThreadingHTTPServer(("", 8000), Handler).serve_forever()
