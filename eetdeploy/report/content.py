"""What a report shows."""

from dataclasses import dataclass
from typing import Any

from eetdeploy.events.windows import Windows
from eetdeploy.graph.heads import Estimates
from eetdeploy.scoring.metrics import Metrics


@dataclass(frozen=True)
class Variant:
    name: str
    weight_bytes: int
    accelerator_cycles: int | None  # None where it does not fit
    val_px: float | None
    mean_px: float | None


@dataclass(frozen=True)
class LayerPlace:
    """Where a layer lies on the accelerator. Ranges are of processors, weight columns and bytes."""

    name: str
    processors: range
    columns: range
    reads: range
    writes: range


@dataclass(frozen=True, eq=False)
class Content:
    """`subject` names the one model that the page looks at closely. `layers` is empty if that is a float network."""

    title: str
    subject: str
    facts: dict[str, str]
    scored_on: str
    metrics: Metrics
    per_user: dict[str, Metrics]
    recordings: list[Windows]
    estimates: list[Estimates]
    histories: dict[str, list[dict[str, Any]]]
    layers: list[dict[str, Any]]
    variants: list[Variant]
    places: list[LayerPlace]
    misfit: str | None
