"""The benchmarks' plots."""

import itertools
import math
from pathlib import Path
from typing import Any


def accuracy_against_time(points: dict[str, dict[str, tuple[float, float]]], ours: set[str], path: Path) -> None:
    """One panel for each set. `points` has each model's seconds and accuracy there, or NaN."""
    import matplotlib.pyplot as plt
    from matplotlib.ticker import LogLocator, NullFormatter

    plt.rcParams["svg.fonttype"] = "none"
    rows = math.ceil((len(points) + 1) / 4)
    figure, panels = plt.subplots(rows, 4, figsize=(11, 2.7 * rows), sharex=True, layout="constrained", squeeze=False)
    for panel, (name, models) in zip(panels.flat, points.items(), strict=False):
        for index, (model, point) in enumerate(models.items()):
            marker = "o" if model in ours else "x"
            panel.scatter(*point, color=plt.cm.tab10(index % 10), marker=marker, label=model, clip_on=False)
        scores = [score for _, score in models.values() if not math.isnan(score)] or [100]
        # A margin of a point keeps tiny gaps from looking large.
        panel.set(title=name, xscale="log", ylim=(min(scores) - 1, min(100, max(scores) + 1)))
        panel.xaxis.set(major_locator=LogLocator(subs=(1, 3)), major_formatter="{x:g}", minor_formatter=NullFormatter())
        panel.grid(alpha=0.3)
        panel.tick_params(labelbottom=True)
    _save_accuracy_panels(figure, panels, len(points), "Seconds to train", path)


def accuracy_against_budget(curves: dict[str, dict[int, float]], svm: dict[str, float | None], path: Path) -> None:
    """One panel for each set. `curves` has auto's accuracy there by its budget in seconds."""
    import matplotlib.pyplot as plt

    plt.rcParams["svg.fonttype"] = "none"
    rows, budgets = math.ceil((len(curves) + 1) / 4), sorted({budget for own in curves.values() for budget in own})
    figure, panels = plt.subplots(rows, 4, figsize=(11, 2.7 * rows), layout="constrained", squeeze=False)
    for panel, (name, own) in zip(panels.flat, curves.items(), strict=False):
        panel.plot(list(own), list(own.values()), marker="o", label="auto", clip_on=False)
        scores = [*own.values(), *filter(None, [svm[name]])]
        if svm[name]:
            panel.axhline(svm[name], color="grey", linestyle="--", label="SVM")
        # A margin of a point keeps tiny gaps from looking large.
        limits = {"xlim": (budgets[0] / 1.4, budgets[-1] * 1.4), "ylim": (min(scores) - 1, min(100, max(scores) + 1))}
        panel.set(title=name, xscale="log", **limits)
        panel.set_xticks(budgets, [f"{budget:,}" for budget in budgets])
        panel.minorticks_off()
        panel.grid(alpha=0.3)
    _save_accuracy_panels(figure, panels, len(curves), "Time budget, seconds", path)


def accuracy_against_speed(figures: dict[str, dict[str, list[float]]], ours: set[str], path: Path) -> None:
    """One panel for each set. `figures` has each model's texts a second, accuracy and megabytes there, or NaN."""
    import matplotlib.pyplot as plt

    plt.rcParams["svg.fonttype"] = "none"
    figure, panels = plt.subplots(len(figures), figsize=(9, 4.5 * len(figures)), layout="constrained", squeeze=False)
    for panel, (name, models) in zip(panels.flat, figures.items(), strict=True):
        colours = dict(zip(models, itertools.cycle([*plt.cm.tab10.colors, "black", "gold"]), strict=False))
        measured = {model: values for model, values in models.items() if not math.isnan(values[0])}
        # The legend lists the models in the order of their dots, from the top.
        for model, (speed, accuracy, size) in sorted(measured.items(), key=lambda item: -item[1][1]):
            label = f"{model}, {size:.{0 if size >= 10 else 1}f} MB"
            style = {"color": colours[model], "marker": "o" if model in ours else "s", "alpha": 0.8}
            panel.scatter(speed, 100 * accuracy, s=10 + 12 * math.sqrt(size), label=label, **style)
        panel.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False, labelspacing=0.8)
        panel.set(title=name, xscale="log", xlabel="Texts a second", ylabel="Test accuracy, %")
        panel.xaxis.set_major_formatter("{x:,.0f}")
        panel.grid(alpha=0.3)
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def speed_ratios(ratios: dict[str, float], path: Path) -> None:
    """One bar for each comparison: how many times as fast as the peer textclf is."""
    import matplotlib.pyplot as plt
    from matplotlib.ticker import NullFormatter

    plt.rcParams["svg.fonttype"] = "none"
    figure, panel = plt.subplots(figsize=(9, 0.8 + 0.3 * len(ratios)), layout="constrained")
    colours = ["tab:blue" if ratio >= 1 else "tab:orange" for ratio in ratios.values()]
    bars = panel.barh(list(ratios), [ratio - 1 for ratio in ratios.values()], left=1, color=colours)
    panel.bar_label(bars, [f"{ratio:.{2 if ratio < 10 else 3}g}" for ratio in ratios.values()], padding=3)
    panel.set(xscale="log", xlabel="textclf's speed, as a multiple of the peer's")
    panel.set_xlim(min(1, *ratios.values()) / 2, max(ratios.values()) * 2)
    panel.xaxis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())
    panel.axvline(1, color="black", linewidth=0.8)
    panel.invert_yaxis()
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def _save_accuracy_panels(figure: Any, panels: Any, used: int, x_label: str, path: Path) -> None:
    """The last of the panels that are not used holds the legend."""
    for panel in panels.flat[used:]:
        panel.axis("off")
    panels.flat[-1].legend(*panels.flat[0].get_legend_handles_labels(), loc="center", frameon=False)
    figure.supxlabel(x_label)
    figure.supylabel("Test accuracy, %")
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
