"""Report the state of a disk tier's directory, and outwait the last member that used it."""

import fcntl
import os
import signal
import sys
import time

# A member that is stopping lets go of the directory within its grace period.
PATIENCE_SECONDS = 60


def main(directory: str, report: str, wait: str) -> None:
    if not os.access(directory, os.R_OK | os.W_OK | os.X_OK):
        sys.exit(f"not writable by uid {os.getuid()}")
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("stopped"))
    signal.signal(signal.SIGALRM, lambda *_: sys.exit("in use by another member"))
    signal.alarm(PATIENCE_SECONDS)
    fcntl.flock(os.open(directory, os.O_RDONLY), fcntl.LOCK_EX)
    signal.alarm(0)
    used = any(entry.name not in ("lost+found", ".mooncake_local_disk.lock") for entry in os.scandir(directory))
    with open(report, "w") as file:
        file.write("has content" if used else "empty")
    if used:
        time.sleep(int(wait))


main(*sys.argv[1:])
