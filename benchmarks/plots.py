"""The benchmarks' plots."""

import math
from pathlib import Path


def accuracy_against_time(points: dict[str, dict[str, tuple[float, float]]], ours: set[str], path: Path) -> None:
    """One panel for each set. `points` has each model's seconds and accuracy there, or NaN."""
    import matplotlib.pyplot as plt
    from matplotlib.ticker import LogLocator, NullFormatter

    plt.rcParams["svg.fonttype"] = "none"
    rows = math.ceil((len(points) + 1) / 4)
    figure, panels = plt.subplots(rows, 4, figsize=(11, 2.7 * rows), sharex=True, layout="constrained", squeeze=False)
    for panel, (name, models) in zip(panels.flat, points.items(), strict=False):
        for index, (model, point) in enumerate(models.items()):
            panel.scatter(*point, color=plt.cm.tab10(index % 10), marker="o" if model in ours else "x", label=model)
        scores = [score for _, score in models.values() if not math.isnan(score)] or [100]
        # A margin of a point keeps tiny gaps from looking large.
        panel.set(title=name, xscale="log", ylim=(min(scores) - 1, min(100, max(scores) + 1)))
        panel.xaxis.set(
            major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=NullFormatter()
        )
        panel.grid(alpha=0.3)
        panel.tick_params(labelbottom=True)
    for panel in panels.flat[len(points) :]:
        panel.axis("off")
    panels.flat[-1].legend(*panels.flat[0].get_legend_handles_labels(), loc="center", frameon=False)
    figure.supxlabel("Seconds to train")
    figure.supylabel("Test accuracy, %")
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
