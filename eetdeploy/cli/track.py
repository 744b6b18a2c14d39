import logging
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import astuple
from pathlib import Path
from typing import Any

import click

from eetdeploy.cli import options, stream_options
from eetdeploy.cli.output import show
from eetdeploy.errors import InputError
from eetdeploy.files import refuse_existing
from eetdeploy.tracking import writers
from eetdeploy.workflows.models import estimator
from eetdeploy.workflows.run import Run
from eetdeploy.workflows.streams import StreamOptions
from eetdeploy.workflows.track import Tracking, submission_rows

log = logging.getLogger(__name__)


@click.command("track")
@click.argument("files", metavar="FILE", type=options.PATH, nargs=-1, required=True)
@options.model
@click.option("--out", type=options.PATH, metavar="FILE", help="[default: standard output]")
@click.option(
    "--format",
    "kind",
    type=click.Choice(["csv", "bids", "3et"], case_sensitive=False),
    default="csv",
    show_default=True,
)
@click.option("--eye", type=click.Choice(["left", "right"], case_sensitive=False), help="For bids: which eye it is.")
@click.option("--rate-hz", type=click.Choice([100, 20]), default=100, show_default=True, help="For 3et: rows a second.")
@click.option("--video", type=options.PATH, metavar="FILE", help="Also write an MP4 of the events and the estimate.")
@stream_options.stream
@options.run
@options.overwrite
@options.as_json
def command(
    files: tuple[Path, ...],
    model: str | None,
    out: Path | None,
    kind: str,
    video: Path | None,
    as_json: bool,
    **rest: Any,
) -> None:
    """Write the pupil's position in each window of a recording or a window file, as the firmware computes it.

    A 3ET+ submission takes several recordings, in the order of the test list.

    \b
    Example: eetdeploy track eye.aedat4 --model eetnet-nano --out eye.csv
    """
    if out is None and (as_json or kind == "bids"):
        raise InputError(f"with {'--json' if as_json else '--format bids'}, the track needs a file; add --out FILE")
    if len(files) > 1 and (kind != "3et" or video):
        raise InputError("only --format 3et, without --video, takes several files; track them one at a time")
    targets = list(writers.bids_paths(out)) if out and kind == "bids" else [out] if out else []
    _check_targets(targets, video, files, rest["overwrite"])
    tracker, stream = estimator(Run.open(rest["folder"]), model), stream_options.take(StreamOptions, rest)
    trackings = [Tracking.open(tracker, file, stream) for file in files]
    if kind == "3et":
        _write_submission(trackings, out, 10**6 // rest["rate_hz"], video)
    else:
        with _bids(trackings[0], out, rest["eye"]) if out and kind == "bids" else writers.csv_track(out) as write:
            _follow(trackings[0], write, video)

    lines = [f"{each.path}: {each.statuses.total():,} windows; {_shares(each)}" for each in trackings]
    if out is None:
        log.info("\n".join(lines))
        return
    last = trackings[-1]
    result = {"out": targets[0], "windows": last.statuses.total(), **last.shares, "roi": astuple(last.roi)}
    result["hot_pixels"] = last.setup.hot_pixels if last.setup else []
    show(result, as_json, "\n".join([*lines, *(f"Wrote {path}" for path in [*targets, video] if path)]))


def _check_targets(targets: Sequence[Path], video: Path | None, files: Sequence[Path], overwrite: bool) -> None:
    if video and video.suffix.lower() != ".mp4":
        raise InputError(f"--video {video}: the video is an MP4; end its name in .mp4")
    taken = [file.resolve() for file in files]
    for path in [*targets, *([video] if video else [])]:
        if path.resolve() in taken:
            raise InputError(f"{path} is named twice, and would be written over; choose another --out")
        refuse_existing(path, overwrite)
        taken.append(path.resolve())


def _shares(tracking: Tracking) -> str:
    return ", ".join(f"{share:.1%} {status.replace('_', ' ')}" for status, share in tracking.shares.items())


def _follow(tracking: Tracking, write: writers.Write, video_path: Path | None) -> None:
    with ExitStack() as stack:
        film = None
        if video_path:
            from eetdeploy.tracking.video import video

            film = stack.enter_context(video(video_path))
        for windows, track in tracking.parts(keep_outside=film is not None):
            write(track)
            if film:
                film(windows, track)


def _bids(tracking: Tracking, out: Path, eye: str | None) -> Any:
    if not tracking.rule.window_us or tracking.rule.window_events:
        raise InputError(
            f"--format bids needs a fixed rate, and the windows of {tracking.path} have none; use --window-ms"
        )
    eye = eye or (tracking.setup.recording.layout.eye if tracking.setup else None)
    if eye is None:
        log.warning("Warning: without --eye, the sidecar's RecordedEye says cyclopean")
    method = f"eetdeploy, on windows of {tracking.rule}"
    return writers.bids_track(out, tracking.rule.window_us, eye or "cyclopean", method)


def _write_submission(trackings: Sequence[Tracking], out: Path | None, period_us: int, video: Path | None) -> None:
    spans = [submission_rows(tracking, period_us) for tracking in trackings]
    with writers.submission(out, period_us) as submission:
        for tracking, span in zip(trackings, spans, strict=True):
            with submission.recording(tracking.sensor, tracking.roi.corner + tracking.roi.size / 2, *span) as write:
                _follow(tracking, write, video)
