"""An exported project: a folder with a manifest, and copies of the model and the board that it was made from."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path, PurePosixPath

from eetdeploy.errors import InputError
from eetdeploy.files import read_json, reading, write_file, write_json
from eetdeploy.graph.model import Model
from eetdeploy.graph.model_file import load_model, model_bytes
from eetdeploy.hardware.boards import Board, load_board

FORMAT, VERSION = "eetdeploy-project", 1
MANIFEST, MODEL_FILE, BOARD_FILE = "project.json", "model.safetensors", "board.toml"
EXACT_ONNX, QDQ_ONNX = "model.onnx", "model.qdq.onnx"
ON_ACCELERATOR = "accelerator"
DEFAULT_PREFIX, PREFIX = "eet", re.compile(r"[A-Za-z][A-Za-z0-9_]{0,30}")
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
    """A `library` is only the tracker, without an application. An ONNX export has no board."""

    folder: Path
    model: Model
    board: Board | None
    probes: tuple[Probe, ...] = ()
    prefix: str = DEFAULT_PREFIX
    library: bool = False

    @property
    def target(self) -> str:
        return self.board.target if self.board else "onnx"

    @property
    def accelerator_layers(self) -> list[str]:
        return [probe.layer for probe in self.probes if probe.kernel == ON_ACCELERATOR]

    @staticmethod
    def open(folder: Path) -> "Project":
        manifest = read_json(folder / MANIFEST, FORMAT, VERSION, WAY_OUT)
        if manifest.get("complete") is not True:
            raise InputError(f"{folder / MANIFEST} says that the export was interrupted; export again")
        model = load_model(folder / MODEL_FILE)
        board = None if manifest.get("target") == "onnx" else load_board(folder / BOARD_FILE)
        with reading(folder / MANIFEST, "export again with --overwrite"):
            probes = tuple(Probe(**entry) for entry in manifest["probes"])
            project = Project(folder, model, board, probes, manifest["prefix"], manifest["library"])
            if manifest["target"] != project.target or bool(probes) != bool(board):
                raise InputError(f"its target and steps do not go with {BOARD_FILE}")
            if not (PREFIX.fullmatch(project.prefix) and isinstance(project.library, bool)):
                raise InputError("its prefix or its kind is damaged")
            for probe in probes:
                _check_probe(probe, model)
        return project


def _check_probe(probe: Probe, model: Model) -> None:
    sides_sound = all(type(side) is int and side > 0 for side in (probe.channels, probe.rows, probe.columns))
    if not (sides_sound and isinstance(probe.layer, str) and isinstance(probe.kernel, str)):
        raise InputError(f"its step {probe.layer!r} is damaged")
    if unknown := {probe.tensor, probe.pooled_by} - {None, *model.graph.shapes}:
        raise InputError(f"{MODEL_FILE} has no layer {unknown.pop()!r}")


def write_project(project: Project, files: Mapping[str, bytes], overwrite: bool = False) -> None:
    """Replace the files of an earlier export, if nobody has edited them, and leave all others alone."""
    folder, board = project.folder, project.board
    files = {**files, MODEL_FILE: model_bytes(project.model), **({BOARD_FILE: board.text.encode()} if board else {})}
    if folder.is_file():
        raise InputError(f"{folder} is a file; give --out a folder")
    ours = _earlier_files(project, overwrite)
    found = {name: _digest((folder / name).read_bytes()) for name in {*files, *ours} if (folder / name).is_file()}
    wanted = {name: _digest(content) for name, content in files.items()}
    foreign = {name for name, digest in found.items() if digest not in (wanted.get(name), *ours.get(name, ()))}
    if foreign & set(files) and not overwrite:
        path = folder / min(foreign & set(files))
        raise InputError(
            f"{path} is not as eetdeploy wrote it; choose another --out, or pass --overwrite to replace it"
        )

    def write_manifest(complete: bool, digests: dict[str, list[str]]) -> None:
        kind = {"target": project.target, "prefix": project.prefix, "library": project.library}
        content = {"complete": complete, "files": digests, "probes": [asdict(probe) for probe in project.probes]}
        write_json(folder / MANIFEST, {"format": FORMAT, "version": VERSION, **kind, **content})

    # While files change, the manifest says so, and knows both their old and their new content.
    write_manifest(False, ours | {name: [digest, *ours.get(name, ())] for name, digest in wanted.items()})
    for name, content in files.items():
        if found.get(name) != wanted[name]:
            write_file(folder / name, content)
    for name in set(found) - set(files) - foreign:
        (folder / name).unlink()
        if (parent := (folder / name).parent) != folder and not any(parent.iterdir()):
            parent.rmdir()
    write_manifest(True, {name: [digest] for name, digest in wanted.items()})


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _earlier_files(project: Project, overwrite: bool) -> dict[str, list[str]]:
    folder = project.folder
    if not (folder / MANIFEST).exists():
        return {}
    way_out = "choose another --out, or pass --overwrite"
    try:
        manifest = read_json(folder / MANIFEST, FORMAT, VERSION, way_out)
        with reading(folder / MANIFEST, way_out):
            paths = {name: PurePosixPath(name) for name in manifest["files"]}
            inside = [name for name, path in paths.items() if not path.is_absolute() and ".." not in path.parts]
            files = {name: list(manifest["files"][name]) for name in inside}
    except InputError:
        if overwrite:
            return {}
        raise
    # The user's code may well call both.
    if manifest.get("library") and manifest.get("prefix") != project.prefix and not overwrite:
        raise InputError(f"{folder} holds the library {manifest.get('prefix')!r}, which would be lost; {way_out}")
    return files
