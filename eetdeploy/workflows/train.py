"""Trains a run's float network, and quantizes it."""

import logging
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from eetdeploy.errors import InputError
from eetdeploy.events.windows import NO_RULE, WindowRule
from eetdeploy.graph.model import Model
from eetdeploy.graph.model_file import load_model, save_model
from eetdeploy.scoring.metrics import score
from eetdeploy.targets.max78000.placement import broken_rule
from eetdeploy.training.augment import Augmenter
from eetdeploy.training.bits import normal_form, with_widths
from eetdeploy.training.checkpoints import load_float, save_float
from eetdeploy.training.loop import Trainer, choose_device
from eetdeploy.training.networks import FloatNetwork
from eetdeploy.training.qat import calibrate, describe_layers, export_model
from eetdeploy.workflows.data import fingerprint
from eetdeploy.workflows.run import Run
from eetdeploy.workflows.settings import QAT_BUDGET, Job, Request, choose_design, default_epochs, prepare_job

log = logging.getLogger(__name__)

FLOAT_RATE = 0.008


def train(run: Run, request: Request) -> FloatNetwork:
    device = choose_device(request.device)
    job = prepare_job(run, request)
    _warn_of_broken_rule(job.settings.design.blueprint(), "at 8 bits, ")
    with run.locked():
        if request.overwrite and run.float_history is not None:
            run.restart(job.settings)
        return _float_network(run, job, device)


def quantize(
    run: Run, request: Request, bits: str, float_epochs: int | None = None, rule: WindowRule | None = None
) -> Model:
    """The epochs and the seed of `request` apply to the float network too, if the run has none yet.

    `rule` takes the place of the training files' window rule. It needs no training, so a finished model can get one.
    """
    device, bits = choose_device(request.device), normal_form(bits)
    blueprint = with_widths(choose_design(request, run.settings.design if run.settings else None).blueprint(), bits)
    job = prepare_job(run, replace(request, epochs=float_epochs, seed=None)) if run.has_results else None
    if job is None or job.settings != run.settings:
        job = prepare_job(run, replace(request, epochs=float_epochs or request.epochs))
    earlier = run.models.get(bits) if job.settings == run.settings else None
    epochs = (
        request.epochs or (earlier or {}).get("epochs") or default_epochs(QAT_BUDGET, job.settings.design, job.training)
    )
    seed = request.seed if request.seed is not None else (earlier or {}).get("seed", job.settings.seed)
    if earlier and not request.overwrite and (earlier["epochs"], earlier["seed"]) != (epochs, seed):
        raise InputError(
            f"{run.model_path(bits)} was made with --epochs {earlier['epochs']} --seed {earlier['seed']}; "
            "use another --run, or pass --overwrite"
        )
    _warn_of_broken_rule(blueprint)
    with run.locked():
        parent = _float_network(run, job, device)
        if earlier and not request.overwrite:
            log.info(f"{run.model_path(bits)} is already made; --overwrite makes it again")
            model, record = load_model(run.model_path(bits)), earlier
            if rule and rule != model.rule:
                log.info(f"Its window rule is now: {rule}")
                save_model(run.model_path(bits), model := replace(model, rule=rule))
        else:
            checkpoint = run.checkpoint_path(f"{run.model_path(bits).stem}-epochs{epochs}-seed{seed}")
            model, record = _quantized_model(job, parent, blueprint, epochs, seed, checkpoint)
            model = replace(model, name=job.settings.design.model_name(bits), rule=rule or parent.rule)
            save_model(run.model_path(bits), model)
            checkpoint.unlink()
        run.models.pop(bits, None)
        run.models[bits] = record
        run.save()
    return model


def _warn_of_broken_rule(blueprint: Model, condition: str = "") -> None:
    if error := broken_rule(blueprint.graph):
        log.warning(f"Warning: {condition}{error}")


def _augmenter(job: Job, blueprint: Model) -> Augmenter:
    recipe, head = blueprint.tracker_parts()
    return Augmenter(job.training, recipe, learns_hidden=head.kind != "regression", for_streams=head.kind == "heatmap")


def _float_network(run: Run, job: Job, device: torch.device) -> FloatNetwork:
    settings = job.settings
    if settings != run.settings:
        run.restart(settings)
    run.settings = settings  # equal, but the data may have moved
    if run.float_history is not None:
        log.info(f"The float network is already trained: {run.float_path}")
        return load_float(run.float_path).to(device)
    log.info(f"Training {settings.design} on {sum(map(len, job.training)):,} windows ({settings.split})")
    torch.manual_seed(settings.seed)
    network = FloatNetwork(settings.design.blueprint()).to(device)
    checkpoint = run.checkpoint_path("float")
    examples = _augmenter(job, network.blueprint)
    history = Trainer(network, examples, job.validation, settings.epochs, FLOAT_RATE, settings.seed, checkpoint).fit(
        "float"
    )
    network.rule = _window_rule(job)
    save_float(run.float_path, settings.design, network)
    run.float_history = history
    run.save()
    checkpoint.unlink()
    return network


def _quantized_model(
    job: Job, parent: FloatNetwork, blueprint: Model, epochs: int, seed: int, checkpoint: Path
) -> tuple[Model, dict[str, Any]]:
    examples = _augmenter(job, blueprint)
    calibration = calibrate(parent, blueprint, examples, seed)
    log.info("Stage 4, fake-quantized weights: training")
    history = Trainer(
        calibration.network, examples, job.validation, epochs, calibration.network.rate, seed, checkpoint
    ).fit("qat")
    provenance = _provenance(job) | {"qat_epochs": epochs}
    model = replace(export_model(calibration.network, job.validation), provenance=provenance)
    return model, {
        "epochs": epochs,
        "seed": seed,
        "history": history,
        "layers": describe_layers(calibration, parent, job.validation),
        "validation": asdict(score(model, job.validation)),
        "float_validation": asdict(score(parent, job.validation)),
    }


def _window_rule(job: Job) -> WindowRule:
    stated = list(dict.fromkeys(windows.rule for windows in job.training if windows.rule != NO_RULE))
    if len(stated) > 1:
        log.warning(f"Warning: the training files were cut by different rules; the run keeps the first: {stated[0]}")
    return stated[0] if stated else NO_RULE


def _provenance(job: Job) -> dict[str, Any]:
    """Names without folders, since models get passed on."""
    settings = job.settings
    source = ", ".join(Path(path).name for path in settings.data) or "the simulated eye"
    return {
        "trained_on": f"{source}, users {', '.join(settings.split.train)} ({sum(map(len, job.training)):,} windows)",
        "split": asdict(settings.split),
        "training_fingerprints": sorted(map(fingerprint, job.training)),
        "events_per_window": round(np.median(np.concatenate([w.events_in_roi() for w in job.training]))),
        "seed": settings.seed,
        "float_epochs": settings.epochs,
    }
