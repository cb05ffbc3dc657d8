"""Edits a file at random through several descriptors, beside a copy in memory.

Usage: edits.py SEED STEPS, in the directory to write to. After each close or fsync of a writer it
prints the SHA-256 that the object must have, and waits for a line.
"""

import hashlib
import os
import random
import sys

NAME = "file"
MIB = 1 << 20
MODES = [os.O_RDONLY, os.O_RDWR, os.O_RDWR, os.O_WRONLY | os.O_APPEND, os.O_RDWR | os.O_TRUNC]


class Editor:
    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.content = bytearray()
        self.modes: dict[int, int] = {os.open(NAME, os.O_RDWR | os.O_CREAT): os.O_RDWR}

    def size(self) -> int:
        """Gives sizes on both sides of a part's, which is 5 MiB."""
        return self.random.randrange(self.random.choice([10, 5000, MIB, 13 * MIB]))

    def stored(self) -> None:
        print(hashlib.sha256(self.content).hexdigest(), flush=True)
        input()

    def resize(self, size: int) -> None:
        self.content = self.content[:size].ljust(size, b"\0")

    def open(self) -> None:
        mode = self.random.choice(MODES)
        self.modes[os.open(NAME, mode)] = mode
        if mode & os.O_TRUNC:
            self.resize(0)

    def write(self, fd: int) -> None:
        data = self.random.randbytes(self.size() // 2 + 1)
        offset = len(self.content) if self.modes[fd] & os.O_APPEND else self.size()
        assert os.pwrite(fd, data, offset) == len(data)
        self.resize(max(len(self.content), offset))
        self.content[offset : offset + len(data)] = data

    def read(self, fd: int) -> None:
        offset, length = self.size(), self.size()
        os.posix_fadvise(fd, 0, 0, os.POSIX_FADV_DONTNEED)
        assert os.pread(fd, length, offset) == self.content[offset : offset + length]

    def step(self) -> None:
        action = self.random.choice(["open", "close", "close", "write", "write", "read", "fsync", "ftruncate", "truncate", "rename", "chmod"])
        fd = self.random.choice(list(self.modes)) if self.modes else -1
        writes = fd >= 0 and self.modes[fd] != os.O_RDONLY
        print(action, fd, self.modes, len(self.content), file=sys.stderr)
        if action == "truncate":
            self.resize(self.size())
            os.truncate(NAME, len(self.content))
            if all(mode == os.O_RDONLY for mode in self.modes.values()):
                self.stored()
        elif action == "rename":
            os.rename(NAME, "other")
            os.rename("other", NAME)
        elif action == "chmod":
            os.chmod(NAME, self.random.choice([0o644, 0o755]))
        elif action == "open" or fd < 0:
            self.open()
        elif action == "close":
            del self.modes[fd]
            os.close(fd)
        elif action == "read" and not self.modes[fd] & os.O_WRONLY:
            self.read(fd)
        elif action == "fsync":
            os.fsync(fd)
        elif action == "write" and writes:
            self.write(fd)
        elif action == "ftruncate" and writes:
            self.resize(self.size())
            os.ftruncate(fd, len(self.content))
        if writes and action in ("close", "fsync"):
            self.stored()


if __name__ == "__main__":
    editor = Editor(int(sys.argv[1]))
    for _ in range(int(sys.argv[2])):
        editor.step()
