"""Puts the trends into one HTML file."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from textclf.data.arguments import Label
from textclf.evaluation.by_target import Results
from textclf.evaluation.report.templates import shown_text, write_page
from textclf.monitoring.periods import first_day
from textclf.monitoring.result import Period, Trends

_MOST_CHARTS, _MOST_POINTS, _MOST_TEXTS, _MOST_CHANGES = 120, 12_000, 6000, 30
# The shares of a smaller period jump so far that they would hide all the others.
_FEWEST_TEXTS = 20
# A chart's drawing area, within a box of 320 by 150.
_LEFT, _RIGHT, _TOP, _BOTTOM = 40, 308, 8, 128
_AXIS_ENDS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.6, 0.8, 1.0)


class _Point(NamedTuple):
    period: Period
    x: float
    y: float
    low: float
    high: float
    texts: list[str]


class _Chart(NamedTuple):
    label: Label
    top: float
    points: list[_Point]

    @property
    def line(self) -> str:
        return " ".join(f"{point.x},{point.y}" for point in self.points)

    @property
    def band(self) -> str:
        edges = [
            *((point.x, point.high) for point in self.points),
            *((point.x, point.low) for point in self.points[::-1]),
        ]
        return " ".join(f"{x},{y}" for x, y in edges)


def write_trends(path: Path, results: Results[Trends], *, data_name: str) -> None:
    contexts = {name: _context(result, data_name) for name, result in results.items()}
    write_page(path, "trends.html", contexts, title=f"Trends in {data_name}", texts_from=data_name)


def _context(result: Trends, data_name: str) -> dict[str, object]:
    has_times = result.periods[0].time is not None
    sections: dict[str | None, list[Period]] = {}
    charted = [period for period in result.periods if period.rows >= _FEWEST_TEXTS] or result.periods
    for period in charted:
        sections.setdefault(period.group if has_times else None, []).append(period)
    measured = [label for label in result.labels_by_share() if label not in result.unmeasured]
    labels = measured[: max(1, min(_MOST_CHARTS // len(sections), _MOST_POINTS // len(result.periods)))]
    text_count = max(1, _MOST_TEXTS // max(1, len(labels) * len(result.periods)))
    return {
        "result": result,
        "data_name": data_name,
        "has_times": has_times,
        "sections": {
            group: [_chart(label, periods, text_count, has_times) for label in labels]
            for group, periods in sections.items()
        },
        "not_charted": len(measured) - len(labels),
        "too_small": len(result.periods) - len(charted),
        "fewest_texts": _FEWEST_TEXTS,
        "changes": result.changes[:_MOST_CHANGES],
        "shown": shown_text,
        "box": {"left": _LEFT, "right": _RIGHT, "top": _TOP, "bottom": _BOTTOM},
    }


def _chart(label: Label, periods: list[Period], text_count: int, has_times: bool) -> _Chart:
    """The axis is not stretched for the wide band of a period with few texts."""
    shares = [period.shares[label] for period in periods]
    highest = max(float(np.quantile([share.high for share in shares], 0.8)), *(share.share or 0 for share in shares))
    top = next(end for end in _AXIS_ENDS if end >= highest)
    places = (np.arange(len(periods)) + 0.5) / len(periods)
    if has_times and len(periods) > 1:
        times = np.array([first_day(str(period.time)) for period in periods], "datetime64[D]").astype(int)
        places = 0.02 + 0.96 * (times - times[0]) / (times[-1] - times[0])

    def height(share: float | None) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * min((share or 0) / top, 1), 1)

    points = []
    for period, share, place in zip(periods, shares, places.tolist(), strict=True):
        x, texts = round(_LEFT + (_RIGHT - _LEFT) * place, 1), period.examples.get(label, [])[:text_count]
        points.append(_Point(period, x, height(share.share), height(share.low), height(share.high), texts))
    return _Chart(label, top, points)
