"""Turns what an engine has loaded into the prefix of its keys."""

from __future__ import annotations

import hashlib
import json
import os
from typing import NamedTuple

from . import engines, log, record
from .record import spell
from .settings import Settings


class Scope(NamedTuple):
    prefix: str
    # False drops every write, for an engine that would misread even its own blocks.
    stores: bool = True


# The scopes of this process's clients. LMCache reconnects from a thread that has no configuration in sight.
resolved: list[Scope] = []


def alone(stores: bool = True) -> Scope:
    return Scope(f"kvcache-alone-{os.urandom(12).hex()}/", stores)


def shared(facts: dict[str, object]) -> Scope:
    digest = hashlib.sha256(json.dumps(facts, sort_keys=True, default=spell).encode()).hexdigest()[:24]
    shown = {name: value for name, value in facts.items() if value and name != "config"}
    log(f"keys start with kvcache-{digest}/, for {json.dumps(shown, default=spell)}")
    return Scope(f"kvcache-{digest}/")


def scope_of(engine: engines.Engine, told: Settings) -> Scope:
    stores = False
    try:
        if engine.mixes_adapters():
            raise LookupError("its keys do not name the LoRA adapter")
        stores = True
        facts = engine.facts() if told.keys == "Model" else {}
        facts = {**facts, "revision": told.revision}
        scope = shared(facts) if told.keys == "Model" or told.revision else Scope("")
    # Engines change their insides at will, and files hold anything.
    except Exception as error:
        cause = str(error) if type(error) is LookupError else f"this version cannot be read: {error!r}"
        log(f"{engine.name} shares nothing{'' if stores else ' and stores nothing'}: {cause:.500}")
        record.keep(engine.name, alone=cause[:500])
        return alone(stores)
    record.keep(engine.name, scope.prefix, facts=facts, naming=naming_of(engine))
    return scope


def naming_of(engine: engines.Engine) -> dict[str, object]:
    """This only serves a report, so a version that has moved these settings must still share."""
    try:
        return engine.naming()
    except Exception as error:
        return {"unreadable": repr(error)}


def resolve(told: Settings) -> Scope:
    if told.keys == "Own":
        record.keep("Generic")
        return Scope("")
    if engine := engines.find():
        resolved.append(scope_of(engine, told))
        return resolved[-1]
    if len(set(resolved)) == 1:
        return resolved[0]
    if told.keys == "Domain":
        scope = shared({"revision": told.revision}) if told.revision else Scope("")
        record.keep("unknown", scope.prefix, facts={"revision": told.revision})
        return scope
    log("this client shares nothing: " + (cause := "it was not made by a version of vLLM, SGLang or LMCache that the guard can read"))
    record.keep("unknown", alone=cause)
    return alone(stores=not engines.may_mix_adapters())
