"""Remove the files that one backend's members wrote to a disk tier's directory, and nothing else."""

import fcntl
import os
import re
import sys

# The bucket backend writes these two files for each bucket, and no folder.
BUCKET_FILE = re.compile(r"[0-9]+\.(bucket|meta)")
# From 0.3.14 the store adds this one, which holds no value.
LOCK_FILE = ".mooncake_local_disk.lock"


def is_ours(entry: os.DirEntry[str], created: int) -> bool:
    if entry.name != LOCK_FILE and not BUCKET_FILE.fullmatch(entry.name) or not entry.is_file(follow_symlinks=False):
        return False
    # A bucket is never rewritten, so one that is older than the backend is an earlier store's.
    return entry.stat(follow_symlinks=False).st_mtime >= created


def main(created: str, directory: str, as_on_node: str) -> None:
    if os.path.islink(as_on_node):
        sys.exit("the path is a symbolic link")
    try:
        fcntl.flock(os.open(directory, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        sys.exit("in use by another member")
    earlier = 0
    for entry in os.scandir(directory):
        if is_ours(entry, int(created)):
            os.unlink(entry.path)
        elif BUCKET_FILE.fullmatch(entry.name):
            earlier += 1
    if earlier:
        sys.exit(f"{earlier} bucket files were there before this backend, and were left")


main(*sys.argv[1:])
