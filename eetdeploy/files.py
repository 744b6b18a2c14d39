"""Writing files so that a crash never leaves half of one, and finding the files that ship with the package."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from eetdeploy.errors import InputError

PACKAGE = Path(__file__).parent


def shipped_folder(name: str) -> Path:
    """`boards` or `firmware_templates`: inside the package in a wheel, beside it in a checkout."""
    return PACKAGE / name if (PACKAGE / name).is_dir() else PACKAGE.parent / name


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of `path` only if the block finishes."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        yield scratch
        scratch.replace(path)
    except OSError as error:
        # The user knows the file by its final name, and a full disk names none.
        if error.errno and str(error.filename) in ("None", str(scratch)):
            error.filename = str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)


def write_file(path: Path, content: bytes | str) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def write_json(path: Path, value: Any) -> None:
    write_file(path, json.dumps(value, indent=1) + "\n")


def refuse_existing(path: Path, overwrite: bool) -> None:
    if path.is_dir():
        raise InputError(f"{path} is a folder; give --out a file name")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists; choose another --out, or pass --overwrite")


def check_format(header: Any, name: str, version: int) -> None:
    """Every stored format starts with `format` and `version`. The caller adds the file's name to the error."""
    if not isinstance(header, dict) or header.get("format") != name:
        raise InputError(f"it is not in the {name} format")
    found = header.get("version")
    if isinstance(found, int) and found > version:
        raise InputError(f"it has format version {found} and this release reads up to {version}; upgrade eetdeploy")
    if found != version:
        raise InputError(f"its format version is {found!r}, which never existed")


@contextmanager
def reading(path: Path | str, way_out: str, *library_errors: type[Exception]) -> Iterator[None]:
    """Turn whatever a damaged file raises in the block into one line that names the file."""
    damage: tuple[type[Exception], ...] = (
        OSError,
        ValueError,
        TypeError,
        AttributeError,
        LookupError,
        ArithmeticError,
        RuntimeError,
        *library_errors,
    )
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"{path}: no such file; {way_out}") from error
    except InputError as error:
        advice = "" if ";" in str(error) else f"; {way_out}"
        raise InputError(f"{path}: {error}{advice}") from error
    except KeyError as error:
        raise InputError(f"{path} is damaged or incomplete (missing {error}); {way_out}") from error
    except damage as error:
        raise InputError(f"{path} is damaged or of another kind ({error}); {way_out}") from error


def read_json(path: Path, name: str, version: int, way_out: str) -> dict[str, Any]:
    with reading(path, way_out):
        content = json.loads(path.read_bytes())
        check_format(content, name, version)
    return content
