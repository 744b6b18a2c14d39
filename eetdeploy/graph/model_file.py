"""The model file: safetensors with a JSON header. docs/formats.md has the layout."""

import hashlib
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from eetdeploy.errors import InputError
from eetdeploy.events.frames import FrameRecipe
from eetdeploy.events.windows import WindowRule
from eetdeploy.files import PACKAGE
from eetdeploy.graph.heads import Head
from eetdeploy.graph.layers import Graph, Layer, Pool, State
from eetdeploy.graph.model import Model
from eetdeploy.graph.tensor_file import SUFFIX, TensorFormat

MODEL_FORMAT = TensorFormat("eetdeploy-model", 1, "copy it again, or remake it with `eetdeploy qat`")
SHIPPED = PACKAGE / "models"
ARRAYS = ("weight", "bias")


def shipped_models() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob(f"*{SUFFIX}"))


def model_bytes(model: Model) -> bytes:
    return MODEL_FORMAT.encode(*_describe(model))


def model_hash(model: Model) -> str:
    """Sixteen hex digits that identify what a model computes. Its name and provenance do not count."""
    header, tensors = _describe(model)
    computing = {key: header[key] for key in header.keys() - {"name", "provenance"}}
    digest = hashlib.sha256(json.dumps(computing, sort_keys=True).encode())
    for tensor in tensors.values():
        digest.update(tensor.tobytes())
    return digest.hexdigest()[:16]


def save_model(path: Path | str, model: Model) -> None:
    MODEL_FORMAT.write(Path(path), *_describe(model))


def load_model(source: Path | str) -> Model:
    """Load and check a model, given its file or the name of a shipped one."""
    path = Path(source)
    if str(source) in shipped_models() and not path.is_file():
        path = SHIPPED / f"{source}{SUFFIX}"
    if not path.is_file():
        raise InputError(f"{source}: no such model; give a model file, or one of {', '.join(shipped_models())}")
    with MODEL_FORMAT.read(path) as (header, tensors):
        layers = tuple(_layer(entry, tensors) for entry in header["layers"])
        states = tuple(State(**entry) for entry in header.get("states", ()))
        return Model(
            name=header["name"],
            graph=Graph(tuple(header["input_shape"]), layers, states),
            recipe=FrameRecipe(**header["recipe"]) if header["recipe"] else None,
            head=Head(**header["head"]) if header["head"] else None,
            rule=WindowRule(**header["rule"]),
            provenance=header["provenance"],
            whole_sensor=header.get("whole_sensor") is True,
        )


def _describe(model: Model) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    layers = model.graph.layers
    header: dict[str, Any] = {
        "name": model.name,
        "input_shape": model.graph.input_shape,
        "layers": [_entry(layer) for layer in layers],
        "recipe": model.recipe and asdict(model.recipe),
        "head": model.head and asdict(model.head),
        "rule": asdict(model.rule),
        "provenance": model.provenance,
    }
    # Left out where unused, so that a model's hash does not depend on features that it lacks.
    optional = {"states": [asdict(state) for state in model.graph.states], "whole_sensor": model.whole_sensor}
    header |= {key: value for key, value in optional.items() if value}
    arrays = {f"{layer.name}.{key}": getattr(layer, key) for layer in layers for key in ARRAYS}
    return header, {name: array for name, array in arrays.items() if array is not None}


def _entry(layer: Layer) -> dict[str, Any]:
    left_out = ARRAYS if layer.classes else (*ARRAYS, "classes")
    return {key: value for key, value in asdict(layer).items() if key not in left_out}


def _layer(entry: dict[str, Any], tensors: dict[str, np.ndarray]) -> Layer:
    fields: dict[str, Any] = entry | {key: tensors.get(f"{entry['name']}.{key}") for key in ARRAYS}
    fields.update(inputs=tuple(entry["inputs"]), pool=Pool(**entry["pool"]) if entry["pool"] else None)
    return Layer(**fields)
