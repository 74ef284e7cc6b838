"""Write the member's modules, which come as pairs of arguments, to a folder, and become the service."""

import os
import sys
from pathlib import Path

folder, arguments = Path(f"/tmp/kvcache-member-{os.getpid()}"), sys.argv[1:]
folder.mkdir(exist_ok=True)
while arguments[0].endswith(".py"):
    name, text, *arguments = arguments
    (folder / name).write_text(text)
os.execv(sys.executable, [sys.executable, "-B", str(folder / "service.py"), *arguments])
