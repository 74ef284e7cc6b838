"""Become the member, with a lock on its disk tier's directory that lasts as long as the process.

Two members on one directory overwrite each other's files, and then serve one key's bytes for another.
"""

import fcntl
import os
import sys

directory = os.open(sys.argv[1], os.O_RDONLY)
try:
    fcntl.flock(directory, fcntl.LOCK_EX | fcntl.LOCK_NB)
except BlockingIOError:
    sys.exit("in use by another member")
os.set_inheritable(directory, True)
os.execvp(sys.argv[2], sys.argv[2:])
