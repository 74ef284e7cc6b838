"""What the webhook tells the guard. Its Go twin is guard.Settings."""

from __future__ import annotations

import json
import os
from typing import Any, NamedTuple

# Mooncake refuses an address that starts with this, and prints it. Only the guard takes it off.
LOCK = "kvcache-guard-is-not-loaded--check-PYTHONPATH://"


class Settings(NamedTuple):
    keys: str = "Model"
    revision: str = ""
    stallSeconds: int = 15
    connector: dict[str, Any] | None = None
    tenant: str = ""
    hidesPath: bool = False


def read() -> Settings:
    text = os.environ.get("KVCACHE_GUARD", "{}")
    try:
        return Settings(**json.loads(text))
    except (TypeError, ValueError) as error:
        raise RuntimeError(f"kvcache-guard: the variable KVCACHE_GUARD is not as it was injected: {error}") from error
