"""An exported project: a folder with a manifest, and copies of the model and the board that it was made from."""

import hashlib
import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from eetdeploy.errors import InputError
from eetdeploy.files import read_json, reading
from eetdeploy.graph.model import Model
from eetdeploy.graph.model_file import load_model
from eetdeploy.hardware.boards import Board, load_board

FORMAT, VERSION = "eetdeploy-project", 1
MANIFEST, MODEL_FILE, BOARD_FILE = "project.json", "model.safetensors", "board.toml"
EXACT_ONNX, QDQ_ONNX = "model.onnx", "model.qdq.onnx"
ON_ACCELERATOR = "accelerator"
DEFAULT_PREFIX = "eet"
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
        model, way_out = load_model(folder / MODEL_FILE), "export again with --overwrite"
        if manifest.get("target") == "onnx":
            return Project(folder, model, None)
        if not (folder / BOARD_FILE).is_file():
            raise InputError(f"{folder / BOARD_FILE}: no such file; {way_out}")
        board = load_board(folder / BOARD_FILE)
        with reading(folder / MANIFEST, way_out):
            if manifest["digest"] != _description_digest(manifest):
                raise InputError("it was changed after the export")
            probes = tuple(Probe(**entry) for entry in manifest["probes"])
            if unknown := {name for p in probes for name in (p.tensor, p.pooled_by) if name} - set(model.graph.shapes):
                raise InputError(f"{MODEL_FILE} has no layer {min(unknown)}")
            if board.target != manifest["target"]:
                raise InputError(f"{BOARD_FILE} is not for the {manifest['target']}")
        return Project(folder, model, board, probes, manifest["prefix"], manifest["library"])

    def manifest(self, complete: bool, files: dict[str, list[str]]) -> dict[str, Any]:
        """`files` has the digests that each of our files may have."""
        kind = {"target": self.target, "prefix": self.prefix, "library": self.library}
        described = kind | {"probes": [asdict(probe) for probe in self.probes]}
        content = {"complete": complete, "files": files, "digest": _description_digest(described)}
        return {"format": FORMAT, "version": VERSION, **content, **described}


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _description_digest(manifest: dict[str, Any]) -> str:
    """`verify` relies on these entries, and damage to them would look like a fault of the firmware."""
    return digest(json.dumps([manifest[key] for key in ("target", "prefix", "library", "probes")]).encode())
