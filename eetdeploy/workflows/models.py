"""Finds the model that `--model` means."""

import logging

from eetdeploy.errors import InputError
from eetdeploy.graph.model import Model
from eetdeploy.graph.model_file import load_model, shipped_models
from eetdeploy.scoring.metrics import Estimator
from eetdeploy.workflows.run import Run

log = logging.getLogger(__name__)

FLOAT = "float"


def integer_model(run: Run, choice: str | None) -> Model:
    """A file, a shipped model, or else the run's newest."""
    if choice == FLOAT:
        raise InputError("this command needs an integer model, not the float network; make one with `eetdeploy qat`")
    if choice is not None:
        return load_model(choice)
    if run.newest_model is None:
        raise InputError(
            f"{run.folder} has no integer model; run `eetdeploy qat`, "
            f"or give --model a file or one of {', '.join(shipped_models())}"
        )
    log.info(f"Using the run's newest model: {run.newest_model}")
    return load_model(run.newest_model)


def estimator(run: Run, choice: str | None) -> Estimator:
    """An integer model, or the run's float network."""
    if choice != FLOAT:
        return integer_model(run, choice)
    if run.float_history is None:
        raise InputError(f"{run.folder} has no float network; run `eetdeploy train`, or choose another --run")
    from eetdeploy.training.checkpoints import load_float

    return load_float(run.float_path)
