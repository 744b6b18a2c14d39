"""Runs an ONNX export in onnxruntime, and compares it with the reference."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from eetdeploy.devices.comparison import Case
from eetdeploy.devices.verdict import Verdict
from eetdeploy.files import reading
from eetdeploy.graph.reference import run_graph
from eetdeploy.hardware.project import EXACT_ONNX, QDQ_ONNX, Project


def verify_onnx(project: Project, cases: Iterable[Case]) -> Verdict:
    """The integer graph must be exact. Of the QDQ form, the difference is only measured."""
    model, verdict = project.model, Verdict("onnxruntime")
    exact, qdq = _Session(project.folder / EXACT_ONNX), _Session(project.folder / QDQ_ONNX)
    differing, distances = [], []
    for case in cases:
        wanted = run_graph(model.graph, case.frame[None])
        verdict.windows += 1
        if not np.array_equal(exact.run(case.frame), wanted):
            verdict.mismatches += 1
            verdict.problems = verdict.problems or [f"on {case.label}, the output of {EXACT_ONNX} differs"]
        approximate = np.round(qdq.run(case.frame))
        differing.append((approximate != wanted).mean())
        if model.head and case.windows is not None:
            first, second = (model.head.decode(each, case.windows.roi).positions[0] for each in (wanted, approximate))
            distances.append(np.hypot(*(first - second)))
    distances = [distance for distance in distances if np.isfinite(distance)]
    verdict.qdq = {
        "outputs_differing": float(np.mean(differing)),
        "mean_px": float(np.mean(distances)) if distances else None,
        "max_px": float(np.max(distances)) if distances else None,
    }
    return verdict


class _Session:
    def __init__(self, path: Path) -> None:
        self.path = path
        options = onnxruntime.SessionOptions()
        options.log_severity_level, options.intra_op_num_threads = 4, 1
        # Without this, the fused int8 kernels saturate on x86 processors that lack VNNI.
        options.add_session_config_entry("session.x64quantprecision", "1")
        with self._blaming():
            self._session = onnxruntime.InferenceSession(path.read_bytes(), options, ["CPUExecutionProvider"])

    def run(self, frame: np.ndarray) -> np.ndarray:
        with self._blaming():
            return self._session.run(None, {"frame": np.ascontiguousarray(frame[None])})[0]

    def _blaming(self) -> Any:
        # The runtime's errors have no common base class of their own.
        return reading(self.path, "export again with --overwrite", Exception)
