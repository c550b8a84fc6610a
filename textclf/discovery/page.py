"""Puts the categories that were found into one HTML file."""

from pathlib import Path

import numpy as np

from textclf.discovery.result import Discovery
from textclf.evaluation.report.templates import shown_text, write_page

_WIDTH, _HEIGHT, _MARGIN = 1000, 620, 30
# About the size of a letter of a name on the map.
_LETTER_WIDTH, _LINE_HEIGHT = 6.8, 16
_GOLDEN_ANGLE = 137.5


def write_discovery(path: Path, result: Discovery, data_name: str) -> None:
    places = (_MARGIN + result.map.places * [_WIDTH - 2 * _MARGIN, _HEIGHT - 2 * _MARGIN]).round().astype(int)
    numbers = {category.name: number for number, category in enumerate(result.labels)}
    points = [
        [(*places[row].tolist(), result.map.texts[row]) for row in np.flatnonzero(result.map.categories == number)]
        for number in numbers.values()
    ]
    context = {
        "result": result,
        "data_name": data_name,
        "rows": sum(category.rows for category in result.labels),
        "numbers": numbers,
        "hues": [round(number * _GOLDEN_ANGLE) % 360 for number in numbers.values()],
        "points": points,
        "names": _name_places(result, places),
        "size": (_WIDTH, _HEIGHT),
        "shown": shown_text,
    }
    write_page(path, "discovery.html", {None: context}, title=f"Categories in {data_name}", texts_from=data_name)


def _name_places(result: Discovery, places: np.ndarray) -> dict[int, tuple[int, int, bool]]:
    """For each category on the map: where its name stands, and whether it has room there. Larger ones go first."""
    found, boxes = {}, list[tuple[float, float, float]]()
    for number in sorted(set(result.map.categories.tolist()), key=lambda number: -result.labels[number].rows):
        name, (x, y) = result.labels[number].name, np.median(places[result.map.categories == number], axis=0)
        half = _LETTER_WIDTH * sum(1 + (ord(letter) > 0x2E7F) for letter in name) / 2
        x = float(np.clip(x, half, _WIDTH - half))
        has_room = all(abs(x - left) > half + other or abs(y - top) > _LINE_HEIGHT for left, top, other in boxes)
        boxes += [(x, y, half)] * has_room
        found[number] = round(x), round(y), has_room
    return found
