"""A real Mooncake client behind a small HTTP server, for the tests to drive.

It takes its settings as an engine would: from the JSON file that MOONCAKE_CONFIG_PATH
names, as vLLM does, or else from the environment, as SGLang does.
"""

import base64
import hashlib
import json
import os
import random
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from mooncake.store import MooncakeDistributedStore


def own_address(master):
    """The address that the route to the master leaves from. No packet is sent."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.connect((master.rsplit(":", 1)[0], 1))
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
        self.last_good = time.monotonic()
        self.good = self.failed = self.hits = self.last_code = self.gap = 0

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

    def report(self, reset=False):
        with self.lock:
            if reset:
                self.reset()
            gap = max(self.gap, time.monotonic() - self.last_good)
            return dict(good=self.good, failed=self.failed, hits=self.hits, wrong=self.wrong,
                        lastCode=self.last_code, longestGap=int(gap * 1e9),
                        started=self.sequence, acknowledged=self.acknowledged)


def answer(route, key, body):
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
writing = threading.Thread(target=writer.run, daemon=True)
ThreadingHTTPServer(("", 8000), Handler).serve_forever()
