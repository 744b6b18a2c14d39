"""Scores models on window files and on labelled recordings."""

import logging
from collections.abc import Sequence
from pathlib import Path

from eetdeploy.errors import InputError
from eetdeploy.events.label_sources import reviewed_only, unreviewed_warning
from eetdeploy.events.splits import check_users, listing
from eetdeploy.events.window_file import is_window_file, window_files_in
from eetdeploy.events.windows import Windows
from eetdeploy.graph.model import Model
from eetdeploy.recordings.labels import Labels
from eetdeploy.recordings.recording import Recording
from eetdeploy.scoring.metrics import Estimator, Metrics, summarize
from eetdeploy.workflows.data import fingerprint, held_out, load_recordings
from eetdeploy.workflows.run import Run
from eetdeploy.workflows.streams import Labelling, StreamOptions, find_labels
from eetdeploy.workflows.track import Tracking, labelled_rows

log = logging.getLogger(__name__)


def evaluate(
    estimators: Sequence[Estimator],
    run: Run,
    data: Sequence[Path],
    users: Sequence[str] | None,
    options: StreamOptions,
    labelling: Labelling,
    keep_events: float | None = None,
    deg_per_px: float | None = None,
    resolution: tuple[int, int] | None = None,
    reviewed: bool = False,
) -> list[Metrics]:
    """A recording is scored as `track` follows it, so held rows count too."""
    files = [path for path in data if not path.exists() or any(map(is_window_file, window_files_in(path)))]
    streams = _labelled_recordings([path for path in data if path not in files], options, labelling)
    if not streams:
        options.warn_if_given(data[0] if data else "the data")
        if labelling.labels:
            raise InputError("--labels is for recordings, and window files hold their own; leave it out")
    elif keep_events is not None:
        raise InputError("--keep-events is for window files; make them with `eetdeploy prepare`")
    windows = (
        (load_recordings(files) if files else []) if data else held_out(run, (), users, estimators[0].whole_sensor)
    )
    if users:
        check_users(users, [each.user for each in windows] + [_user(recording) for recording, _ in streams], "--users")
        windows = [each for each in windows if each.user in users]
        streams = [stream for stream in streams if _user(stream[0]) in users]
    windows = [reviewed_only(each) for each in windows] if reviewed else windows
    if reviewed and not streams and not any(each.labelled.any() for each in windows):
        raise InputError("--reviewed-only leaves no label to score; review some with `eetdeploy annotate --review`")
    _warn_of_unfair_scores(estimators[0], windows)
    windows = windows if keep_events is None else [each.thinned(keep_events) for each in windows]
    scores = []
    for estimator in estimators:
        pairs = [(each, estimator.estimate(each)) for each in windows]
        pairs += [
            labelled_rows(Tracking.of_recording(estimator, recording, options), labels) for recording, labels in streams
        ]
        scored, estimates = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        scores.append(summarize(scored, estimates, estimator.tracker_parts()[1], deg_per_px, resolution))
    return scores


def _user(recording: Recording) -> str:
    return recording.layout.user or recording.path.stem


def _labelled_recordings(
    sources: Sequence[Path], options: StreamOptions, labelling: Labelling
) -> list[tuple[Recording, Labels]]:
    recordings = [options.open(path) for path in labelling.recordings_in(sources)]
    labelled = [(each, labels) for each in recordings if (labels := find_labels(each, labelling, options.time_unit))]
    if recordings and not labelled:
        raise InputError(f"{recordings[0].path} is a recording without labels; add --labels FILE")
    if len(labelled) < len(recordings):
        log.warning(f"Warning: {len(recordings) - len(labelled)} of {len(recordings)} recordings have no labels")
    return labelled


def _warn_of_unfair_scores(scored: Estimator, recordings: list[Windows]) -> None:
    if warning := unreviewed_warning(recordings):
        log.warning(warning)
    if len(scored.new_state()) and any(windows.t_end is None for windows in recordings):
        log.warning("Warning: the model has a memory, and windows without times are run as if they were a sequence")
    seen = scored.provenance.get("training_fingerprints", []) if isinstance(scored, Model) else []
    if users := [windows.user for windows in recordings if fingerprint(windows) in seen]:
        log.warning(f"Warning: the model was trained on users {listing(users)}; choose others with --users")
