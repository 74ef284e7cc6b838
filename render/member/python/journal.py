"""What a member and its mover tell each other, in files that outlive the mover. The Go twins are mooncake.Order and mooncake.Progress."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from pathlib import Path

FOLDER = Path(__file__).parent
ORDER, JOURNAL = FOLDER / "order.json", FOLDER / "journal.json"


@dataclass
class Target:
    segment: str
    free: int
    # A higher rank is tried later.
    rank: int


@dataclass
class Order:
    # The member's id, as the leader's admin port prints it, and its transfer engine's address.
    client: str
    endpoint: str
    job: str
    targets: list[Target]
    clientTTLSeconds: int
    # With this, the leader makes room in a full quota by itself.
    evictsEarly: bool
    # The tenants whose keys are to be listed, once the job names no more.
    sweep: list[str]

    @staticmethod
    def parse(text: str) -> Order:
        told = json.loads(text)
        targets = [Target(each["segment"], each["free"], each["rank"]) for each in told["targets"]]
        return Order(
            told["client"], told["endpoint"], told["job"], targets, told["clientTTLSeconds"], told["evictsEarly"], told.get("sweep", [])
        )


@dataclass
class Journal:
    # Set once the relay knows of the mover.
    ready: bool = False
    movedKeys: int = 0
    movedBytes: int = 0
    droppedKeys: int = 0
    # The job after which a listing has accounted for every key.
    swept: str | None = None
    # Why no key can be moved.
    unable: str = ""
    # The keys in hand, the target to which their bytes may be on their way, and how many movers have died of them.
    pending: list[list[str]] = field(default_factory=list)
    sendingTo: str = ""
    deaths: int = 0
    # Targets to which a copy has failed, the latest last.
    failed: list[str] = field(default_factory=list)

    @staticmethod
    def load() -> Journal:
        return Journal(**json.loads(JOURNAL.read_text())) if JOURNAL.exists() else Journal()

    def save(self) -> None:
        replace(JOURNAL, json.dumps(vars(self)))


def replace(path: Path, text: str) -> None:
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").replace(path)
