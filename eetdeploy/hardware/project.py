"""An exported project: a folder with a manifest, and copies of the model and the board that it was made from."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath

from eetdeploy.errors import InputError
from eetdeploy.files import read_json, reading, write_file
from eetdeploy.graph.model import Model
from eetdeploy.graph.model_file import load_model, model_bytes
from eetdeploy.hardware.boards import Board, load_board

FORMAT, VERSION = "eetdeploy-project", 1
MANIFEST, MODEL_FILE, BOARD_FILE = "project.json", "model.safetensors", "board.toml"
EXACT_ONNX, QDQ_ONNX = "model.onnx", "model.qdq.onnx"
WAY_OUT = "give a folder that `eetdeploy export` wrote"


@dataclass(frozen=True)
class Probe:
    """What one step of the firmware makes: the top left `rows` x `columns` of a layer's output.

    With `pooled_by`, the step has already applied that layer's pool. A step with no `tensor` makes something that
    the model has no name for.
    """

    layer: str
    kernel: str
    channels: int
    rows: int
    columns: int
    tensor: str | None = None
    pooled_by: str | None = None


@dataclass(frozen=True, eq=False)
class Project:
    folder: Path
    target: str
    model: Model
    board: Board | None
    probes: tuple[Probe, ...]

    @staticmethod
    def open(folder: Path) -> "Project":
        manifest = read_json(folder / MANIFEST, FORMAT, VERSION, WAY_OUT)
        if not manifest.get("complete"):
            raise InputError(f"the export to {folder} was interrupted; export again")
        model = load_model(folder / MODEL_FILE)
        board = None if manifest.get("target") == "onnx" else load_board(folder / BOARD_FILE)
        with reading(folder / MANIFEST, WAY_OUT):
            probes = tuple(Probe(**entry) for entry in manifest["probes"])
            if unknown := {name for p in probes for name in (p.tensor, p.pooled_by) if name} - set(model.graph.shapes):
                raise InputError(f"{MODEL_FILE} has no layer {min(unknown)}; export again")
            return Project(folder, manifest["target"], model, board, probes)


def write_project(
    folder: Path,
    files: Mapping[str, bytes],
    model: Model,
    board: Board | None,
    probes: Sequence[Probe],
    overwrite: bool = False,
) -> None:
    """Replace the files of an earlier export, if nobody has edited them, and leave all others alone."""
    files = {**files, MODEL_FILE: model_bytes(model), **({BOARD_FILE: board.text.encode()} if board else {})}
    if folder.is_file():
        raise InputError(f"{folder} is a file; give --out a folder")
    ours = _earlier_files(folder, overwrite)
    found = {name: _digest((folder / name).read_bytes()) for name in {*files, *ours} if (folder / name).is_file()}
    wanted = {name: _digest(content) for name, content in files.items()}
    foreign = {name for name, digest in found.items() if digest not in (wanted.get(name), *ours.get(name, ()))}
    if foreign & set(files) and not overwrite:
        path = folder / min(foreign & set(files))
        raise InputError(
            f"{path} is not as eetdeploy wrote it; choose another --out, or pass --overwrite to replace it"
        )

    def write_manifest(complete: bool, digests: dict[str, list[str]]) -> None:
        fields = {"target": board.target if board else "onnx", "complete": complete, "files": digests}
        manifest = {"format": FORMAT, "version": VERSION, **fields, "probes": [asdict(probe) for probe in probes]}
        write_file(folder / MANIFEST, json.dumps(manifest, indent=1) + "\n")

    # While files change, the manifest says so, and knows both their old and their new content.
    write_manifest(False, ours | {name: [digest, *ours.get(name, ())] for name, digest in wanted.items()})
    for name, content in files.items():
        if found.get(name) != wanted[name]:
            write_file(folder / name, content)
    for name in set(found) - set(files) - foreign:
        (folder / name).unlink()
    write_manifest(True, {name: [digest] for name, digest in wanted.items()})


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _earlier_files(folder: Path, overwrite: bool) -> dict[str, list[str]]:
    if not (folder / MANIFEST).exists():
        return {}
    way_out = "choose another --out, or pass --overwrite"
    try:
        manifest = read_json(folder / MANIFEST, FORMAT, VERSION, way_out)
        with reading(folder / MANIFEST, way_out):
            paths = {name: PurePosixPath(name) for name in manifest["files"]}
            inside = [name for name, path in paths.items() if not path.is_absolute() and ".." not in path.parts]
            return {name: list(manifest["files"][name]) for name in inside}
    except InputError:
        if overwrite:
            return {}
        raise
