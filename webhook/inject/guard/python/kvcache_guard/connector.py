"""Gives vLLM the store's connector where the webhook could not reach its options, as under Ray Serve."""

from __future__ import annotations

import dataclasses
import functools
import importlib
from types import ModuleType
from typing import Any

from . import log, settings

NAME, EXTRA, POLICY = "kv_connector", "kv_connector_extra_config", "kv_load_failure_policy"
# These load outside the forward pass, so a failed load can be recomputed beside them.
ASYNCHRONOUS = {"NixlConnector", "MooncakeConnector"}


def joined(own: dict[str, Any], store: dict[str, Any]) -> dict[str, Any]:
    """Return the settings of the engine's own connectors, followed by the store's."""
    if not own.get(NAME):
        return store
    several = own[NAME] == "MultiConnector"
    connectors = own[EXTRA]["connectors"] if several else [{key: value for key, value in own.items() if key not in ("engine_id", POLICY)}]
    names = {connector[NAME] for connector in connectors}
    if store[NAME] in names:
        return own
    extra = {**(own[EXTRA] if several else {}), "connectors": [*connectors, {NAME: store[NAME], "kv_role": store["kv_role"]}]}
    policy = {POLICY: store[POLICY]} if POLICY in store and names <= ASYNCHRONOUS else {}
    return {**own, NAME: "MultiConnector", "kv_connector_module_path": None, EXTRA: extra, **policy}


def patch(module: ModuleType) -> None:
    if not (store := settings.read().connector):
        return
    create = module.EngineArgs.create_engine_config

    @functools.wraps(create)
    def create_with_store(self: Any, *args: object, **kwargs: object) -> object:
        given = self.kv_transfer_config or {}
        own = given if isinstance(given, dict) else dataclasses.asdict(given)
        if (both := joined(own, store)) is not own:
            log(f"adding {store[NAME]} to vLLM's settings")
            self.kv_transfer_config = importlib.import_module("vllm.config").KVTransferConfig(**both)
        return create(self, *args, **kwargs)

    module.EngineArgs.create_engine_config = create_with_store
