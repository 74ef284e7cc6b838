"""Print what the guard has found in each of this container's processes."""

import contextlib
import os
from pathlib import Path

here = os.readlink("/proc/self/ns/mnt")
records = set()
for process in Path("/proc").glob("[0-9]*"):
    # A process can end at any time. A check's own client is no engine.
    with contextlib.suppress(OSError):
        if os.readlink(process / "ns/mnt") != here or (process / "cmdline").read_bytes().endswith(b"\0kvcache-check\0"):
            continue
        for descriptor in (process / "fd").iterdir():
            with contextlib.suppress(OSError):
                if os.readlink(descriptor).startswith("/memfd:kvcache-guard"):
                    records.add(descriptor.read_text())
for record in sorted(records):
    print("kvcache-check:", record)
