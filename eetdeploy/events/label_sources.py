"""Where each label came from, and whether a person stands behind it."""

from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum

import numpy as np

from eetdeploy.events.windows import Windows


class Source(IntEnum):
    """The values of the window file's `source`. A mark of a hidden pupil counts as a label."""

    NONE = 0
    IMPORTED = 1
    PROPOSED = 2
    ACCEPTED = 3
    CORRECTED = 4
    REJECTED = 5  # no label, and none is to be proposed


SOURCE_NAMES = tuple(source.name.lower() for source in Source)
WITHOUT_LABEL = (Source.NONE, Source.REJECTED)
DECIDED = (Source.ACCEPTED, Source.CORRECTED, Source.REJECTED)


def sources_of(windows: Windows) -> np.ndarray:
    """Per window. A label of no stated source is imported."""
    stated = np.zeros(len(windows), np.uint8) if windows.source is None else windows.source
    rejected = stated == Source.REJECTED
    with_label = np.where(rejected | (stated == Source.NONE), Source.IMPORTED, stated)
    without = np.where(rejected, Source.REJECTED, Source.NONE)
    return np.where(windows.labelled | windows.hidden, with_label, without).astype(np.uint8)


def count_sources(sources: np.ndarray) -> dict[str, int]:
    return dict(zip(SOURCE_NAMES, np.bincount(sources, minlength=len(Source)).tolist(), strict=True))


def reviewed_only(windows: Windows) -> Windows:
    """The same windows, without the labels and the marks of a hidden pupil that are merely proposed."""
    sources = sources_of(windows)
    proposed = sources == Source.PROPOSED
    if not proposed.any():
        return windows
    return replace(
        windows,
        center=None if windows.center is None else np.where(proposed[:, None], np.float32("nan"), windows.center),
        visible=None if windows.visible is None else np.where(proposed, np.uint8(1), windows.visible),
        source=np.where(proposed, np.uint8(Source.NONE), sources),
    )


def unreviewed_warning(recordings: Sequence[Windows]) -> str | None:
    """What to tell someone who is about to score against these labels, if any are unreviewed proposals."""
    counts = [int((sources_of(windows) == Source.PROPOSED).sum()) for windows in recordings]
    if not any(counts):
        return None
    labels = sum(int((windows.labelled | windows.hidden).sum()) for windows in recordings)
    models = sorted({w.proposed_by for w, count in zip(recordings, counts, strict=True) if count and w.proposed_by})
    origin = f" seeded by the model {', '.join(models)}, which flatters it and its like" if models else ""
    return (
        f"Warning: {sum(counts):,} of {labels:,} labels are unreviewed proposals{origin}; "
        "review them with `eetdeploy annotate --review`, or pass --reviewed-only"
    )
