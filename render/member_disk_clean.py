"""Empty a directory without following a symbolic link or entering another mount."""
import os, sys

directory, as_on_node = sys.argv[1:]
if os.path.islink(as_on_node):
    sys.exit("the path is a symbolic link")


def mount_of(fd):
    with open(f"/proc/self/fdinfo/{fd}") as info:
        return [line for line in info if line.startswith("mnt_id")]


def empty(fd, keep=None):
    for entry in os.scandir(fd):
        if not entry.is_dir(follow_symlinks=False):
            os.unlink(entry.name, dir_fd=fd)
        elif entry.name != keep:
            child = os.open(entry.name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=fd)
            if mount_of(child) == mount_of(fd):
                empty(child)
                try:
                    os.rmdir(entry.name, dir_fd=fd)
                except OSError:
                    left.append(entry.name)
            else:
                left.append(entry.name)
            os.close(child)


left = []
empty(os.open(directory, os.O_RDONLY | os.O_DIRECTORY), keep="lost+found")
if left:
    sys.exit(f"left alone, as it is or holds another mount: {left[0]}")
