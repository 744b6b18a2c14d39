"""The report's pictures, each as a data URI. No user's name goes into one."""

import base64
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from eetdeploy.events.windows import Windows
from eetdeploy.report.content import LayerPlace, Variant

BLUE, ORANGE, GREY = "#2166ac", "#d95f02", "#555555"
LABEL_COLOUR = "#008837"
WIDE, SMALL = (4.8, 3.1), (2.4, 1.7)


def _axes(x_label: str, y_label: str, size: tuple[float, float] = WIDE) -> Axes:
    axes = Figure(size, layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    return axes


def _uri(axes: Axes, kind: str = "svg") -> str:
    buffer = io.BytesIO()
    figure = axes.get_figure(root=True)
    assert figure is not None
    figure.savefig(buffer, format=kind, dpi=140, metadata={"Date": None} if kind == "svg" else None)
    return f"data:image/{'svg+xml' if kind == 'svg' else kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def training_curve(histories: dict[str, list[dict[str, Any]]], key: str, label: str) -> str:
    """Each integer model goes on from where the float network stopped."""
    axes = _axes("epoch", label)
    for number, (name, history) in enumerate(histories.items()):
        first = 1 + (len(next(iter(histories.values()))) if number else 0)
        axes.plot(
            range(first, first + len(history)), np.array([epoch[key] for epoch in history], float), ".-", label=name
        )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False, fontsize="small")
    return _uri(axes)


def activation_histogram(layer: dict[str, Any]) -> str:
    axes = _axes("", "", SMALL)
    counts = np.array(layer["histogram"])
    axes.stairs(
        np.maximum(counts, 0.5), np.linspace(0, layer["largest"], len(counts) + 1), fill=True, color=BLUE, baseline=0.5
    )
    axes.axvline(layer["threshold"], color=ORANGE)
    axes.axvline(127 * layer["output_scale"], color=GREY, linestyle=":")
    axes.set_yscale("log")
    axes.tick_params(labelsize="small")
    return _uri(axes)


def error_distribution(distances: np.ndarray) -> str:
    axes = _axes("distance from the label, px", "windows")
    top = max(float(np.percentile(distances, 99)) * 1.2, 1.0)
    axes.hist(np.minimum(distances, top), bins=40, range=(0, top), color=BLUE)
    axes.axvline(float(distances.mean()), color=ORANGE, label="mean")
    axes.legend(frameon=False)
    return _uri(axes)


def draw_window(axes: Axes, windows: Windows, index: int) -> None:
    """The ROI with ON events in red and OFF events in blue, and a ring at the label."""
    roi, (x, y, p) = windows.roi, windows.events(index)
    inside, image = roi.contains(x, y), np.zeros((roi.height, roi.width))
    np.add.at(image, (y[inside] - roi.y, x[inside] - roi.x), 2.0 * p[inside] - 1)
    (left, top), (right, bottom) = roi.corner, roi.corner + roi.size
    axes.imshow(image, cmap="RdBu_r", vmin=-1.5, vmax=1.5, extent=(left, right, bottom, top), interpolation="nearest")
    if windows.center is not None:
        axes.plot(*windows.center[index], "o", markersize=10, markerfacecolor="none", color=LABEL_COLOUR, mew=1.6)
    axes.set_axis_off()


def window_picture(windows: Windows, index: int, estimate: np.ndarray) -> str:
    axes = Figure((2.4, 2.4 * np.clip(windows.roi.height / windows.roi.width, 0.25, 2))).add_axes((0, 0, 1, 1))
    draw_window(axes, windows, index)
    axes.plot(*estimate, "+", markersize=10, color="black", mew=1.4)
    return _uri(axes, "png")


def trade_off(variants: Sequence[Variant], key: str, label: str) -> str:
    """Each variant keeps its colour and shape in both pictures, and in the table."""
    axes = _axes(label, "mean distance, px")
    for number, variant in enumerate(variants):
        if variant.mean_px is not None and getattr(variant, key) is not None:
            colour, marker, _ = variant_style(number)
            axes.plot(getattr(variant, key), variant.mean_px, marker, color=colour, markersize=7, clip_on=False)
    axes.set_xlim(0, 1.08 * axes.get_xlim()[1])
    axes.set_ylim(0, 1.08 * axes.get_ylim()[1])
    axes.xaxis.set_major_locator(MaxNLocator(4))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    return _uri(axes)


def variant_style(number: int) -> tuple[str, str, str]:
    """A colour, a marker, and the character that looks like it."""
    colours = (BLUE, ORANGE, "#1b9e77", "#7570b3", "#e7298a")
    return colours[number % 5], "os^D"[number // 5 % 4], "●■▲◆"[number // 5 % 4]


def weight_map(places: Sequence[LayerPlace]) -> str:
    axes = _axes("weight column", "processor")
    for number, place in enumerate(place for place in places if place.columns):
        span = [(place.columns.start, len(place.columns))]
        axes.broken_barh(
            span,
            (place.processors.start, len(place.processors)),
            color=colormaps["tab10"](number % 10),
            label=place.name,
        )
    axes.set(xlim=(0, 768), ylim=(64, 0), yticks=range(0, 65, 16))
    axes.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    return _uri(axes)


def data_map(places: Sequence[LayerPlace]) -> str:
    axes = _axes("KiB into each data memory", "")
    for key, colour in (("reads", BLUE), ("writes", ORANGE)):
        spans = [getattr(place, key) for place in places]
        # Even a tensor of one word should show.
        widths = [max(len(span) / 1024, 0.12) for span in spans]
        axes.barh(range(len(places)), widths, left=[span.start / 1024 for span in spans], color=colour, label=key)
    axes.set(xlim=(0, 32), yticks=range(len(places)), yticklabels=[place.name for place in places])
    axes.invert_yaxis()
    axes.legend(frameon=False, fontsize="small", loc="lower right")
    return _uri(axes)
