"""Wraps Mooncake's client, so that keys name the model that is loaded and no transfer outlives its call."""

import sys
import time

# No weights were loaded in this process before now. The import of an engine moves it on.
STARTED = time.time()


def log(message: str) -> None:
    print("kvcache-guard: " + message, file=sys.stderr, flush=True)
