"""One loss per kind of head, on real-valued outputs. `graph/heads.py` says what the outputs mean."""

from math import log

import torch
from torch import Tensor
from torch.nn import functional

from eetdeploy.graph.heads import Head

# Distances are weighed as pixels of the paper's ROI, whatever the size of the user's.
NOMINAL_ROI = (157.0, 90.0)
# Spread of the target around the label, in cells. The grid's are small, so neighbours deserve credit.
TARGET_SPREAD = {"grid": 0.8, "heatmap": 0.35}
DISTANCE_WEIGHT = {"regression": 0.3, "grid": 0.3, "heatmap": 0.7}
# In sequences, errors are weighed as pixels of the 80 x 60 frame in which 3ET+ is scored.
SEQUENCE_FRAME, CONFIDENCE_WEIGHT = (80.0, 60.0), 30.0


def sequence_loss(outputs: Tensor, confidence: Tensor | None, places: Tensor, labels: Tensor) -> Tensor:
    """The AISSM paper's two Huber losses, and no KL term. A rated head also learns to repeat the confidence."""
    outputs, frame = outputs.flatten(1), places.new_tensor(SEQUENCE_FRAME)
    loss = _huber((0.5 + outputs[:, :2] / 2) * frame, places * frame)
    if confidence is None:
        return loss
    confidence = confidence.flatten()
    return loss + CONFIDENCE_WEIGHT * (_huber(confidence, labels) + _huber(outputs[:, 2], confidence.detach()))


def _huber(found: Tensor, wanted: Tensor) -> Tensor:
    return functional.huber_loss(found, torch.where(wanted.isnan(), found.detach(), wanted))


def head_loss(head: Head, outputs: Tensor, places: Tensor, visible: Tensor) -> Tensor:
    if head.kind == "regression":
        return _distance(0.5 + outputs.flatten(1) / 2, places).mean() * DISTANCE_WEIGHT[head.kind]
    scores, offsets = _cells(head, outputs)
    sides = places.new_tensor([head.columns, head.rows])
    index = torch.arange(head.rows * head.columns, device=places.device)
    centres = torch.stack([index % head.columns, index // head.columns]) + 0.5
    gaps = centres - (places * sides)[:, :, None]
    bump = torch.softmax(-gaps.square().sum(1) / (2 * TARGET_SPREAD[head.kind] ** 2), 1)
    target = torch.cat([bump * visible[:, None], ~visible[:, None]], 1)
    near = (gaps.abs() <= head.reach + 0.5).all(1)
    weights = torch.softmax(scores[:, :-1].masked_fill(~near, -1e4), 1)
    estimates = (weights[:, None] * (centres + offsets)).sum(2) / sides
    return (
        functional.cross_entropy(scores, target)
        + (_distance(estimates, places) * visible).mean() * DISTANCE_WEIGHT[head.kind]
    )


def _cells(head: Head, outputs: Tensor) -> tuple[Tensor, Tensor | float]:
    """Natural-log scores with "not visible" last, and offsets."""
    if head.kind == "grid":
        return outputs.flatten(1) * log(2), 0.0
    planes = outputs.flatten(2)
    return functional.pad(planes[:, 0], (0, 1)) * log(2), planes[:, 1:]


def _distance(estimates: Tensor, places: Tensor) -> Tensor:
    """The mean distance is the metric. It is rounded off near zero, where its gradient has no direction."""
    return (((estimates - places) * places.new_tensor(NOMINAL_ROI)).square().sum(1) + 0.25).sqrt()
