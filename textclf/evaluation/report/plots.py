"""The report's plots, as SVG. They hold only numbers and fixed words, never a user's text."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from textclf.model.abstention import PrecisionCurve

_BLUE, _ORANGE, _GREY, _INK = "#3b7de0", "#d9730d", "#888888", "#1f2328"
_STYLE: Any = {
    **{"svg.fonttype": "none", "svg.hashsalt": "textclf", "font.size": 10, "axes.grid": True, "grid.alpha": 0.25},
    **{"axes.spines.top": False, "axes.spines.right": False, "legend.frameon": False, "axes.axisbelow": True},
    **dict.fromkeys(("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), _INK),
    "savefig.transparent": True,
}
_CURVE_POINTS = 300
# Precision over fewer answers than this is mostly noise.
_FEWEST_ANSWERS = 10


class _Plot:
    axes: Axes
    svg: str


@contextmanager
def _plot(x: str, y: str, percent: str = "") -> Iterator[_Plot]:
    with matplotlib.rc_context(_STYLE):
        figure, plot, text = Figure(figsize=(4.6, 3.2), layout="constrained"), _Plot(), io.StringIO()
        plot.axes = figure.add_subplot(xlabel=x, ylabel=y)
        yield plot
        for name in percent:
            getattr(plot.axes, f"{name}axis").set_major_formatter(PercentFormatter(1))
        figure.savefig(text, format="svg", metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    # The page's own colour for text suits both its themes.
    plot.svg = text.getvalue()[text.getvalue().index("<svg") :].replace(_INK, "currentColor")


def learning_curves(history: dict[str, list[float | None]], best_epoch: int | None) -> list[str]:
    found = []
    for title, percent, lines in (
        ("Loss", "", {"loss": "training", "val_loss": "validation"}),
        ("Validation score", "y", {"val_accuracy": "accuracy", "val_macro_f1": "macro-F1"}),
    ):
        if not lines.keys() & history.keys():
            continue
        with _plot("Epoch", title, percent) as plot:
            for (name, label), colour in zip(lines.items(), (_BLUE, _ORANGE), strict=True):
                if values := history.get(name):
                    epochs = np.arange(len(values)) + 1
                    plot.axes.plot(epochs, np.array(values, float), ".-", color=colour, label=label)
            if best_epoch:
                plot.axes.axvline(best_epoch, color=_GREY, linestyle=":", label=f"kept: epoch {best_epoch}")
            plot.axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
            plot.axes.legend()
        found.append(plot.svg)
    return found


def reliability(scores: np.ndarray, shares: np.ndarray, counts: np.ndarray) -> str:
    with _plot("Score", "Right", "xy") as plot:
        plot.axes.plot([0, 1], [0, 1], color=_GREY, linestyle=":")
        plot.axes.scatter(
            scores, shares, 10 + 200 * np.sqrt(counts / counts.max()), color=_BLUE, alpha=0.8, clip_on=False
        )
        plot.axes.set(xlim=(0, 1), ylim=(0, 1))
    return plot.svg


def precision_against_coverage(curve: PrecisionCurve, chosen: dict[str, float | None] | None) -> str:
    count = len(curve.scores)
    at = np.unique(np.linspace(min(_FEWEST_ANSWERS, count) - 1, count - 1, _CURVE_POINTS).astype(int))
    with _plot("Texts answered", "Answers that are right", "xy") as plot:
        plot.axes.plot(curve.coverage[at], np.cumsum(curve.right)[at] / (at + 1), color=_BLUE, clip_on=False)
        if chosen:
            plot.axes.axhline(chosen["min_precision"] or 0, color=_INK, linestyle="--", linewidth=1, label="the target")
            if chosen["precision"] is not None:
                point = chosen["coverage"] or 0, chosen["precision"]
                plot.axes.plot(*point, "o", color=_ORANGE, clip_on=False, label="the model's answers")
            plot.axes.legend(loc="lower left")
        plot.axes.set(xlim=(0, 1), ylim=(None, min(1, plot.axes.get_ylim()[1])))
    return plot.svg


def by_length(groups: list[tuple[str, int, float]], measure: str) -> str:
    names, _, scores = zip(*groups, strict=True)
    with _plot("Characters", measure, "y") as plot:
        bars = plot.axes.bar(names, scores, color=_BLUE)
        plot.axes.bar_label(bars, [f"{score:.0%}" for score in scores], color="white", padding=-14)
        plot.axes.tick_params("x", labelrotation=25, labelsize=9)
        plot.axes.set(ylim=(0, 1))
        plot.axes.grid(axis="x", visible=False)
    return plot.svg


def step_points(precision: np.ndarray, recall: np.ndarray) -> str:
    """The points of an SVG polyline in a square of 100. Matplotlib would take minutes over a plot for each label."""
    at = np.unique(np.linspace(0, len(recall) - 1, _CURVE_POINTS // 5).round().astype(int))
    steps = zip(100 * np.append(0, recall[at][:-1]), 100 * recall[at], 100 * (1 - precision[at]), strict=True)
    return " ".join(f"{left:.1f},{height:.1f} {right:.1f},{height:.1f}" for left, right, height in steps)
