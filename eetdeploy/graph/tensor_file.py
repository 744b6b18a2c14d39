"""Safetensors files with a versioned JSON header and a checksum. Models and checkpoints are stored this way."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from eetdeploy.errors import InputError
from eetdeploy.files import check_format, reading, write_file

SUFFIX = ".safetensors"
HEADER_KEY = "eetdeploy"
MAX_FILE_BYTES = 256 << 20

Tensors = dict[str, np.ndarray]


@dataclass(frozen=True)
class TensorFormat:
    name: str
    version: int
    way_out: str

    def encode(self, header: dict[str, Any], tensors: Tensors) -> bytes:
        tensors = {name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}
        header = {"format": self.name, "version": self.version, **header}
        return save(tensors, {HEADER_KEY: json.dumps(header | {"crc32": _checksum(header, tensors)})})

    def write(self, path: Path, header: dict[str, Any], tensors: Tensors) -> None:
        write_file(path, self.encode(header, tensors))

    @contextmanager
    def read(self, path: Path) -> Iterator[tuple[dict[str, Any], Tensors]]:
        """Yield the header and the tensors. Errors in the block are blamed on the file too."""
        with reading(path, self.way_out, SafetensorError):
            if path.stat().st_size > MAX_FILE_BYTES:
                raise InputError(
                    f"it is larger than {MAX_FILE_BYTES >> 20} MiB, so it is not in the {self.name} format"
                )
            with safe_open(path, "numpy") as file:
                header = json.loads((file.metadata() or {}).get(HEADER_KEY, "null"))
                check_format(header, self.name, self.version)
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not iterable)
            if header.pop("crc32") != _checksum(header, tensors):
                raise InputError("it is damaged (wrong checksum)")
            yield header, tensors


def _checksum(header: dict[str, Any], tensors: Tensors) -> int:
    checksum = zlib.crc32(json.dumps(header).encode())
    for name in sorted(tensors):
        checksum = zlib.crc32(name.encode() + tensors[name].tobytes(), checksum)
    return checksum
