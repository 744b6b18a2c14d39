"""The training loop, for float and fake-quantized networks alike."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm import tqdm

from eetdeploy.errors import InputError
from eetdeploy.events.windows import Windows, spread_sample
from eetdeploy.graph.tensor_file import Tensors
from eetdeploy.scoring.metrics import Metrics, score
from eetdeploy.training import checkpoints
from eetdeploy.training.aissm import CONFIDENCE
from eetdeploy.training.augment import Augmenter, Batch
from eetdeploy.training.losses import head_loss, sequence_loss
from eetdeploy.training.networks import Network
from eetdeploy.training.sequences import SequenceBatch, Sequences, beginnings

log = logging.getLogger(__name__)

VALIDATION_WINDOWS, VALIDATION_STEPS = 1000, 8000
WARM_UP = 0.03
# What a wrong "visible" or "not visible" costs when epochs are compared.
MISS_PX = 20.0


def choose_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise InputError(
            "--device cuda: torch finds no CUDA device; install a CUDA build of torch, or use --device cpu"
        )
    return torch.device(name)


@dataclass
class Trainer:
    """Each epoch has its own seed and ends with a checkpoint, so a resumed training equals an unbroken one."""

    network: Network
    examples: Augmenter | Sequences
    validation: Sequence[Windows]
    epochs: int
    rate: float
    seed: int
    checkpoint: Path
    history: list[dict[str, Any]] = field(default_factory=list)
    best: Tensors = field(default_factory=dict)

    def __post_init__(self) -> None:
        if isinstance(self.examples, Sequences):
            self.validation = beginnings(self.validation, VALIDATION_STEPS)
        else:
            self.validation = spread_sample(list(self.validation), VALIDATION_WINDOWS)
        inner = [stage.weight for stage in self.network.stages[:-1]]
        rest = [p for p in self.network.parameters() if not any(p is weight for weight in inner)]
        self.optimizers: dict[str, torch.optim.Optimizer] = {
            "muon.": torch.optim.Muon(inner, weight_decay=self.network.weight_decay, adjust_lr_fn="match_rms_adamw"),
            "adam.": torch.optim.Adam(rest),
        }
        # Twice as fast where the processor has it. The last layer, the loss and validation stay in 32 bits.
        native_bfloat16 = self.network.device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
        self.dtype = torch.bfloat16 if native_bfloat16 else torch.float32

    def fit(self, title: str, pretrained: bool = False) -> list[dict[str, Any]]:
        """Train, leave the network at its best validation epoch, and return a record of each epoch."""
        if self.checkpoint.exists():
            self._resume()
        elif pretrained:
            self._fill_states()
        steps = self.examples.steps()
        done = len(self.history)
        with tqdm(total=self.epochs * steps, initial=done * steps, desc=title, disable=None, leave=False) as bar:
            for epoch in range(done, self.epochs):
                self.network.train()
                losses = []
                torch.manual_seed(self.seed << 20 | epoch)
                for step, batch in enumerate(self.examples.epoch(np.random.default_rng([self.seed, epoch]))):
                    losses.append(self._step(batch, (epoch * steps + step + 1) / (self.epochs * steps)))
                    bar.update()
                self._finish_epoch(title, float(np.mean(losses)))
        self.network.load_state_dict(checkpoints.from_arrays(self.best))
        self.network.eval()
        return self.history

    def _step(self, batch: Batch, progress: float) -> float:
        network = self.network
        network.set_progress(progress)
        loss = self._loss(batch)
        network.zero_grad()
        loss.backward()
        for optimizer in self.optimizers.values():
            optimizer.param_groups[0]["lr"] = self.rate * min(progress / WARM_UP, 1.005 - progress)
            optimizer.step()
        return loss.item()

    def _loss(self, batch: Batch) -> torch.Tensor:
        network = self.network
        x, places = network.prepare(batch.frames, self.dtype), network.prepare(batch.places)
        if not isinstance(batch, SequenceBatch):
            return head_loss(network.tracker_parts()[1], network(x), places, network.prepare(batch.visible, torch.bool))
        assert isinstance(self.examples, Sequences)
        states = network.prepare(batch.states)
        tensors = network.trace(x, states)
        self.examples.write_back(batch.items, states.cpu().numpy())
        confidence = tensors[CONFIDENCE] * network.scale_of(CONFIDENCE) if CONFIDENCE in tensors else None
        return sequence_loss(network.output_of(tensors), confidence, places, network.prepare(batch.confidence))

    @torch.no_grad()
    def _fill_states(self) -> None:
        if isinstance(self.examples, Sequences):
            self.network.eval()
            for batch in self.examples.in_order(np.random.default_rng(self.seed)):
                self._loss(batch)

    def _finish_epoch(self, title: str, loss: float) -> None:
        metrics = score(self.network, self.validation)
        cost = _selection_cost(metrics, self.network.tracker_parts()[1].has_cells)
        is_best = all(cost < record["cost"] for record in self.history)
        if is_best:
            self.best = checkpoints.to_arrays(self.network.state_dict())
        self.history.append({"loss": loss, "val_px": metrics.mean_px, "coverage": metrics.coverage, "cost": cost})
        self._save()
        error = "no estimate" if metrics.mean_px is None else f"{metrics.mean_px:.2f} px"
        note = " (best)" if is_best else ""
        log.info(f"{title} epoch {len(self.history)}/{self.epochs}: loss {loss:.3f}, validation {error}{note}")

    def _save(self) -> None:
        arrays = checkpoints.to_arrays(self.network.state_dict(), "now.")
        arrays |= {f"best.{name}": array for name, array in self.best.items()}
        if isinstance(self.examples, Sequences):
            arrays["states"] = self.examples.states
        for prefix, optimizer in self.optimizers.items():
            arrays |= checkpoints.optimizer_arrays(optimizer, prefix)
        checkpoints.CHECKPOINT_FORMAT.write(self.checkpoint, {"history": self.history}, arrays)

    def _resume(self) -> None:
        with checkpoints.CHECKPOINT_FORMAT.read(self.checkpoint) as (header, arrays):
            self.history = header["history"]
            self.network.load_state_dict(checkpoints.from_arrays(arrays, "now."))
            self.best = checkpoints.to_arrays(checkpoints.from_arrays(arrays, "best."))
            if isinstance(self.examples, Sequences):
                self.examples.states[:] = arrays["states"]
            for prefix, optimizer in self.optimizers.items():
                checkpoints.restore_optimizer(optimizer, arrays, prefix)
        log.info(f"Resuming after epoch {len(self.history)}")


def _selection_cost(metrics: Metrics, can_decline: bool) -> float:
    """The mean distance, where declining to answer is not a way to score well."""
    if not can_decline:
        return metrics.mean_px or 0
    total = metrics.windows * (metrics.coverage * (metrics.mean_px or 0) + (1 - metrics.coverage) * MISS_PX)
    total += metrics.hidden_windows * (1 - (metrics.hidden_recall or 0)) * MISS_PX
    return total / (metrics.windows + metrics.hidden_windows)
