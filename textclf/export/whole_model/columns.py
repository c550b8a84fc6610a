"""Finds a feature column's values in its table, as `Column.positions` does."""

import numpy as np

from textclf.export.tracing.array import Array, take
from textclf.export.whole_model.characters import Texts
from textclf.export.whole_model.hashing import lookup_hashes
from textclf.export.whole_model.normalizing import changes_by, normalized, translated
from textclf.export.whole_model.segments import looked_up
from textclf.model.stages.columns import Column
from textclf.readers.labels.keys import INVISIBLE, ODD_SPACE
from textclf.text.private import lookup_hash
from textclf.text.variants import Replace


def number_logits(column: Column, table: np.ndarray, numbers: Array) -> Array:
    """NaN is a missing value. In a column of booleans, 0 is false and any other number true."""
    missing, unknown = table[-2:]
    if not column.is_number:
        false, true = table[column.positions(["false", "true"]).lower]
        logits = np.where((numbers == 0)[:, None], false, true)
    elif len(column.points) < 2:
        logits = table[0] if column.points else unknown
    else:
        # How far along each step between two points the number lies.
        steps = (numbers[:, None] - np.array(column.points[:-1])) / np.diff(column.points)
        logits = table[0] + np.minimum(np.maximum(steps, 0), 1) @ np.diff(table[:-2], axis=0)
    return np.where(np.isnan(numbers)[:, None], missing, logits)


def category_logits(column: Column, table: np.ndarray, cells: Texts) -> Array:
    """An empty cell is a missing value."""
    visible = normalized(cells, [Replace(INVISIBLE.pattern, ""), Replace(ODD_SPACE.pattern, " "), "NFC"]).stripped()
    exact = normalized(translated(_without_zero_decimals(visible), changes_by(str.casefold)), ["NFC"])
    spelt = translated(normalized(exact, ["NFKC"]), changes_by(str.casefold))
    spelt = normalized(spelt, [Replace("i\u0307", "i"), "NFC"]).with_single_spaces()
    before, total = spelt.ranks(~spelt.match("[.。]") & ~spelt.is_end)
    spelt = spelt.only((before < total) | (total == 0)).stripped()
    without_zeros = exact.only((exact.points != ord("0")) | (exact.ranks(exact.points != ord("0"))[0] > 0))

    known = {key if isinstance(key, int) else lookup_hash(key): row for key, row in column.rows_by_key.items()}
    rows = column.size - 1
    for form in (without_zeros, spelt, exact):
        hashes = lookup_hashes(form.points[~form.is_end], form.rows[~form.is_end], form.count)
        rows = looked_up(known, hashes, rows)
    return take(table, np.where(exact.totals(~exact.is_end) == 0, column.size - 2, rows))


def _without_zero_decimals(cells: Texts) -> Texts:
    """7.0 is 7, as `label_key` has it."""
    is_point, is_zero, is_digit = cells.points == ord("."), cells.points == ord("0"), cells.match("[0-9]")
    is_decimal = cells.ranks(is_point)[0] > 0
    is_whole_digit = is_digit & ~is_decimal
    digits_before, digits = cells.ranks(is_whole_digit)
    is_sign = cells.is_first & (cells.points == ord("-"))
    is_needless_zero = is_zero & (digits_before == 0) & (digits > 1)
    fits = np.where(is_decimal, is_zero, is_sign | is_point | (is_digit & ~is_needless_zero)) | cells.is_end
    is_whole = (cells.totals(~fits) == 0) & (cells.totals(is_decimal & is_zero) > 0)
    return cells.only(~(is_whole[cells.rows] & (digits > 0) & (is_decimal | is_point)))
