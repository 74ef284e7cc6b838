"""Writes small files of weights."""

import json
import struct
import zipfile

TENSORS = {"norm": bytes(range(256)), "matrix": bytes(range(256)) * 1024}


def safetensors(path, tensors=TENSORS):
    table, at = {"__metadata__": {"format": "pt"}}, 0
    for name, data in tensors.items():
        table[name] = {"dtype": "U8", "shape": [len(data)], "data_offsets": [at, at + len(data)]}
        at += len(data)
    header = json.dumps(table).encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header + b"".join(tensors.values()))


def torch(path, tensors=TENSORS):
    with zipfile.ZipFile(path, "w") as archive:
        for number, data in enumerate(tensors.values()):
            archive.writestr(f"{path.stem}/data/{number}", data)


def gguf(path, tensors=TENSORS):
    def text(value):
        return struct.pack("<Q", len(value)) + value.encode()

    header = struct.pack("<4sIQQ", b"GGUF", 3, len(tensors), 2)
    header += text("general.alignment") + struct.pack("<II", 4, 64) + text("tokens") + struct.pack("<IIQ", 9, 8, 2) + text("a") + text("b")
    at = 0
    for name, data in tensors.items():
        header += text(name) + struct.pack("<IQIQ", 1, len(data), 0, at)
        at += len(data)
    path.write_bytes(header + bytes(-len(header) % 64) + b"".join(tensors.values()))


WRITERS = {"model.safetensors": safetensors, "pytorch_model.bin": torch, "model.gguf": gguf}


def flipped(name, at):
    data = bytearray(TENSORS[name])
    data[at] ^= 1
    return {**TENSORS, name: bytes(data)}
