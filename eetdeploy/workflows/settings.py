"""Joins what a training command asks for with what its run already holds."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from eetdeploy.errors import InputError
from eetdeploy.events.splits import ROLES, Split, make_split, of_users
from eetdeploy.events.windows import Windows
from eetdeploy.training.architectures import Design
from eetdeploy.workflows.data import joint_fingerprint, load_recordings
from eetdeploy.workflows.run import Run, Settings

# By default, train for about this many windows, and on a small data set for at most this many epochs.
FLOAT_BUDGET = {"eetnet": (180_000, 30), "eetnet-nano": (1_400_000, 60)}
QAT_BUDGET = {"eetnet": (70_000, 12), "eetnet-nano": (230_000, 10)}


@dataclass(frozen=True)
class Request:
    """The options of `train` and `qat`. Where one is left out, the run's setting or the default applies."""

    data: Sequence[Path] = ()
    arch: str | None = None
    head: str | None = None
    hidden: int | None = None
    input: str | None = None
    train_users: Sequence[str] | None = None
    val_users: Sequence[str] | None = None
    test_users: Sequence[str] | None = None
    epochs: int | None = None
    seed: int | None = None
    device: str = "cpu"
    overwrite: bool = False


@dataclass(frozen=True, eq=False)
class Job:
    """Checked settings, with their windows in memory."""

    settings: Settings
    training: list[Windows]
    validation: list[Windows]
    test: list[Windows]


def default_epochs(budget: dict[str, tuple[int, int]], design: Design, training: Sequence[Windows]) -> int:
    windows, most = budget[design.arch]
    return max(1, min(most, round(windows / sum(map(len, training)))))


def choose_design(request: Request, earlier: Design | None) -> Design:
    inherited = asdict(earlier) if earlier and request.arch in (None, earlier.arch) else {}
    asked = {field.name: value for field in fields(Design) if (value := getattr(request, field.name)) is not None}
    return Design.choose(**inherited | asked)


def prepare_job(run: Run, request: Request) -> Job:
    """Reads the data and checks everything that can be checked, without touching the run."""
    earlier = run.settings
    design = choose_design(request, earlier.design if earlier else None)
    sources = tuple(str(path.absolute()) for path in request.data) or (earlier.data if earlier else ())
    recordings = load_recordings(sources)
    fingerprint = joint_fingerprint(recordings)
    same_data = earlier if earlier and earlier.fingerprint == fingerprint else None
    split = _choose_split(request, recordings, same_data.split if same_data else None)
    training, validation, test = (of_users(recordings, getattr(split, role)) for role in ROLES)
    for role, chosen in (("train", training), ("val", validation)):
        if not any(windows.labelled.any() for windows in chosen):
            raise InputError(f"no window of the {role} users has a label; choose others with --{role}-users")
    epochs = same_data.epochs if same_data else default_epochs(FLOAT_BUDGET, design, training)
    seed = request.seed if request.seed is not None else earlier.seed if earlier else 0
    settings = Settings(sources, fingerprint, split, design, seed, request.epochs or epochs)
    if earlier and run.has_results and settings != earlier and not request.overwrite:
        raise InputError(
            f"{run.folder} was trained with {_difference(earlier, settings)}; use another --run, or pass --overwrite"
        )
    return Job(settings, training, validation, test)


def _choose_split(request: Request, recordings: Sequence[Windows], earlier: Split | None) -> Split:
    users = [windows.user for windows in recordings]
    asked = [getattr(request, f"{role}_users") for role in ROLES]
    split = make_split(users, *asked)
    if earlier is None:
        return split
    agrees = all(
        named is None or set(named) == set(getattr(earlier, role)) for role, named in zip(ROLES, asked, strict=True)
    )
    return earlier if agrees else split


def _difference(earlier: Settings, now: Settings) -> str:
    if earlier.fingerprint != now.fingerprint:
        return "other data"
    name = next(name for name in ("split", "design", "seed", "epochs") if getattr(earlier, name) != getattr(now, name))
    return f"{name} ({getattr(earlier, name)}), not ({getattr(now, name)})"
