"""Deregister the disk tier and linger. An older store or an absent leader must not hold up the stop."""

import http.client
import json
import sys

port, linger = map(int, sys.argv[1:])
try:
    member = http.client.HTTPConnection("127.0.0.1", port, timeout=linger + 10)
    member.request("POST", "/api/unmount_local_disk", json.dumps({"grace_period_seconds": linger}))
    member.getresponse()
except (OSError, http.client.HTTPException):
    pass
