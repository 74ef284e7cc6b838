"""Lists the tensors in a file of weights, and trusts none of its numbers."""

from __future__ import annotations

import hashlib
import json
import os
import struct
import zipfile
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

# The limit of the safetensors format, which suits the others too.
MAX_HEADER_BYTES = 100_000_000
MAX_ITEMS = 1 << 20


class Tensor(NamedTuple):
    label: str
    start: int
    size: int


class Header:
    def __init__(self, file: BinaryIO) -> None:
        self.file = file

    def take(self, size: int) -> bytes:
        if self.file.tell() + size > MAX_HEADER_BYTES:
            raise ValueError(f"its header is larger than {MAX_HEADER_BYTES} bytes")
        if len(data := self.file.read(size)) < size:
            raise ValueError("its header is cut short")
        return data

    def number(self, code: str = "Q") -> int:
        return int(struct.unpack("<" + code, self.take(struct.calcsize("<" + code)))[0])

    def count(self, code: str = "Q") -> range:
        if (count := self.number(code)) > MAX_ITEMS:
            raise ValueError(f"its header lists {count} items")
        return range(count)

    def text(self) -> bytes:
        return self.take(self.number())


def safetensors(file: BinaryIO) -> Iterator[Tensor]:
    table: dict[str, Any] = json.loads(Header(file).text())
    base = file.tell()
    for name, entry in table.items():
        if name != "__metadata__":
            start, end = entry["data_offsets"]
            yield Tensor(f"{name} {entry['dtype']} {entry['shape']}", base + start, end - start)


def torch(file: BinaryIO) -> Iterator[Tensor]:
    """The archive's directory has a checksum of each whole tensor."""
    for entry in zipfile.ZipFile(file).infolist():
        if (name := entry.filename.partition("/")[2]).startswith("data"):
            lengths = struct.unpack("<HH", os.pread(file.fileno(), 4, entry.header_offset + 26))
            yield Tensor(f"{name} {entry.CRC}", entry.header_offset + 30 + sum(lengths), entry.compress_size)


GGUF_TEXT, GGUF_LIST = 8, 9
GGUF_SIZES = {0: 1, 1: 1, 2: 2, 3: 2, 4: 4, 5: 4, 6: 4, 7: 1, 10: 8, 11: 8, 12: 8}


def gguf_value(header: Header) -> bytes:
    kind, items = header.number("I"), range(1)
    if kind == GGUF_LIST:
        kind, items = header.number("I"), header.count()
    return b"\0".join(header.text() for _ in items) if kind == GGUF_TEXT else header.take(GGUF_SIZES[kind] * len(items))


def gguf(file: BinaryIO) -> Iterator[Tensor]:
    header = Header(file)
    if header.take(4) != b"GGUF" or header.number("I") not in (2, 3):
        raise ValueError("it is not GGUF of version 2 or 3")
    listed, pairs = header.count(), header.count()
    settings = {header.text(): gguf_value(header) for _ in pairs}
    table = [(f"{header.text()!r} {header.take(8 * header.number('I') + 4)!r}", header.number()) for _ in listed]
    base = file.tell() + -file.tell() % int.from_bytes(settings.get(b"general.alignment", b"\x20"), "little")
    yield Tensor(hashlib.sha256(repr(settings).encode()).hexdigest(), 0, 0)
    end = os.fstat(file.fileno()).st_size - base
    for label, start in sorted(table, key=lambda entry: -entry[1]):
        yield Tensor(label, base + start, end - start)
        end = start


def read(file: BinaryIO, suffix: str) -> list[Tensor]:
    size = os.fstat(file.fileno()).st_size
    found = list({".safetensors": safetensors, ".gguf": gguf}.get(suffix, torch)(file))
    if not found or any(not 0 <= each.start <= each.start + each.size <= size for each in found):
        raise ValueError("its tensors are missing, or lie outside it")
    return found
