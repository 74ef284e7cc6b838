"""Report the state of a disk tier's directory, and outwait the last member that used it."""
import os, sys, time

directory, report, wait = sys.argv[1:]
if not os.access(directory, os.R_OK | os.W_OK | os.X_OK):
    sys.exit(f"not writable by uid {os.getuid()}")
used = any(entry.name != "lost+found" for entry in os.scandir(directory))
with open(report, "w") as file:
    file.write("has content" if used else "empty")
if used:
    time.sleep(int(wait))
