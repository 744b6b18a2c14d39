"""Trains a run's float network, and quantizes it."""

import logging
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from eetdeploy.errors import InputError
from eetdeploy.events.roi import Roi
from eetdeploy.events.splits import listing, of_users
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
from eetdeploy.training.sequences import Sequences
from eetdeploy.workflows.data import fingerprint
from eetdeploy.workflows.parents import find_parent
from eetdeploy.workflows.run import Run
from eetdeploy.workflows.settings import Job, Request, choose_design, default_epochs, prepare_job

log = logging.getLogger(__name__)

FLOAT_RATE, FINE_TUNING_RATE = 0.008, 0.002


def train(run: Run, request: Request) -> FloatNetwork:
    device = choose_device(request.device)
    _refuse_own_parent(run, request)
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
    _refuse_own_parent(run, request)
    blueprint = with_widths(choose_design(request, run.settings.design if run.settings else None).blueprint(), bits)
    job = prepare_job(run, replace(request, epochs=float_epochs, seed=None)) if run.has_results else None
    if job is None or job.settings != run.settings:
        job = prepare_job(run, replace(request, epochs=float_epochs or request.epochs))
    earlier = run.models.get(bits) if job.settings == run.settings else None
    budget = job.settings.design.architecture.qat_budget
    epochs = request.epochs or (earlier or {}).get("epochs") or default_epochs(budget, job.training)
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
            name = job.settings.design.model_name(bits)
            model = replace(model, name=name, rule=rule or parent.rule, whole_sensor=parent.whole_sensor)
            save_model(run.model_path(bits), model)
            checkpoint.unlink()
        run.models.pop(bits, None)
        run.models[bits] = record
        run.save()
    return model


def _warn_of_broken_rule(blueprint: Model, condition: str = "") -> None:
    if error := broken_rule(blueprint.graph):
        log.warning(f"Warning: {condition}{error}")


def _refuse_own_parent(run: Run, request: Request) -> None:
    if request.init and find_parent(request.init).path.resolve() == run.float_path.resolve():
        raise InputError(f"--init {request.init} is the run that would be trained; add another --run")


def _examples(job: Job, blueprint: Model) -> Augmenter | Sequences:
    (recipe, head), design = blueprint.tracker_parts(), job.settings.design
    if design.architecture.learns_sequences:
        stores_states = bool(blueprint.graph.states) and design.variant != "no-stored-state"
        return Sequences(job.training, recipe, blueprint.graph.state_size, stores_states)
    return Augmenter(job.training, recipe, learns_hidden=head.has_cells, for_streams=head.kind == "heatmap")


def _float_network(run: Run, job: Job, device: torch.device) -> FloatNetwork:
    settings = job.settings
    if settings != run.settings:
        run.restart(settings)
    run.settings = settings  # equal, but the data may have moved
    if run.float_history is not None:
        log.info(f"The float network is already trained: {run.float_path}")
        return load_float(run.float_path).to(device)
    log.info(f"Training {settings.design} on {sum(map(len, job.training)):,} windows ({settings.split})")
    if settings.split.warning:
        log.warning(settings.split.warning)
    network, checkpoint = _starting_network(job).to(device), run.checkpoint_path("float")
    network.samples_classes = settings.design.architecture.samples_classes
    before = score(network, job.validation) if settings.init else None
    rate, examples = FINE_TUNING_RATE if before else FLOAT_RATE, _examples(job, network.blueprint)
    trainer = Trainer(network, examples, job.validation, settings.epochs, rate, settings.seed, checkpoint)
    history = trainer.fit("float", pretrained=before is not None)
    network.rule, network.whole_sensor = _window_rule(job, network.rule), _whole_sensor(job)
    if before:
        run.fine_tuning = {"before": asdict(before), "after": asdict(score(network, job.validation))}
    save_float(run.float_path, settings.design, network)
    run.float_history = history
    run.save()
    checkpoint.unlink()
    return network


def _starting_network(job: Job) -> FloatNetwork:
    settings = job.settings
    torch.manual_seed(settings.seed)
    if settings.init is None:
        return FloatNetwork(settings.design.blueprint())
    parent = find_parent(settings.init)
    if parent.checksum != settings.init_checksum:
        raise InputError(f"--init {settings.init} has changed since this run began; give it again, with --overwrite")
    network = load_float(parent.path)
    if network.whole_sensor and not _whole_sensor(job):
        log.warning(f"Warning: {settings.init} knows whole sensors, and these windows have a smaller ROI; see --roi")
    return network


def _whole_sensor(job: Job) -> bool:
    return all(windows.roi == Roi(0, 0, *windows.sensor) for windows in job.training)


def _quantized_model(
    job: Job, parent: FloatNetwork, blueprint: Model, epochs: int, seed: int, checkpoint: Path
) -> tuple[Model, dict[str, Any]]:
    examples = _examples(job, blueprint)
    calibration = calibrate(parent, blueprint, examples, seed)
    log.info("Stage 4, fake-quantized weights: training")
    history = Trainer(
        calibration.network, examples, job.validation, epochs, calibration.network.rate, seed, checkpoint
    ).fit("qat", pretrained=True)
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


def _window_rule(job: Job, otherwise: WindowRule) -> WindowRule:
    stated = list(dict.fromkeys(windows.rule for windows in job.training if windows.rule != NO_RULE))
    if len(stated) > 1:
        log.warning(f"Warning: the training files were cut by different rules; the run keeps the first: {stated[0]}")
    return stated[0] if stated else otherwise


def _provenance(job: Job) -> dict[str, Any]:
    """Names without folders, since models get passed on."""
    settings = job.settings
    source = ", ".join(Path(path).name for path in settings.data) or "the simulated eye"
    source += f", from {Path(settings.init).name}" if settings.init else ""
    return {
        "trained_on": f"{source}, users {listing(settings.split.train)} ({sum(map(len, job.training)):,} windows)",
        "split": asdict(settings.split),
        "training_fingerprints": sorted(map(fingerprint, of_users(job.recordings, settings.split.train))),
        "events_per_window": round(np.median(np.concatenate([w.events_in_roi() for w in job.training]))),
        "seed": settings.seed,
        "float_epochs": settings.epochs,
    }
