"""Finds the shares that rose, fell or stand out beyond chance."""

from collections.abc import Iterator, Mapping
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from textclf.data.arguments import Label
from textclf.monitoring.result import Change
from textclf.monitoring.samples import Key
from textclf.monitoring.shares import Shares, chance_variances

# The chance of listing any change where there is none.
_LEVEL = 0.05


class _Contrast(NamedTuple):
    group: str
    name: str
    keys: list[Key]
    other_name: str
    other_keys: list[Key]


def find_changes(shares: Mapping[Key, Shares], rows: Mapping[Key, int], labels: Mapping[int, Label]) -> list[Change]:
    """`labels` are those that can be measured, by their numbers. The largest change comes first."""

    def pooled(keys: list[Key]) -> tuple[np.ndarray, np.ndarray]:
        weights = np.array([rows[key] for key in keys]) / sum(rows[key] for key in keys)
        variances = weights**2 @ [shares[key].own_variances for key in keys]
        return np.clip(weights @ [shares[key].estimates for key in keys], 0, 1), variances

    contrasts, changes = list(_contrasts(list(shares), rows)), []
    for group, name, keys, other_name, other_keys in contrasts if labels else ():
        (own, own_variances), (other, other_variances) = pooled(keys), pooled(other_keys)
        counts = [sum(rows[key] for key in side) for side in (keys, other_keys)]
        # The labelled rows' error moves both sides alike.
        variances = (
            own_variances + other_variances + chance_variances(own, counts[0]) + chance_variances(other, counts[1])
        )
        together = (counts[0] * own + counts[1] * other) / sum(counts)
        variances = np.maximum(variances, together * (1 - together) * (1 / counts[0] + 1 / counts[1]))
        limit = NormalDist().inv_cdf(1 - _LEVEL / 2 / len(contrasts) / len(labels))
        changes += [
            Change(labels[at], group or None, name, float(own[at]), other_name, float(other[at]))
            for at in np.flatnonzero(np.abs(own - other) > limit * np.sqrt(variances)).tolist()
            if at in labels
        ]
    return sorted(changes, key=lambda change: -abs(change.share - change.other_share))


def _contrasts(keys: list[Key], rows: Mapping[Key, int]) -> Iterator[_Contrast]:
    """Each group against the others. In each, the later half of the texts and the last period against the earlier."""
    groups = list(dict.fromkeys(key.group for key in keys))
    for group in groups:
        own, others = ([key for key in keys if (key.group == group) is side] for side in (True, False))
        if others and (len(groups) > 2 or group == groups[0]):
            yield _Contrast("", group, own, "the others" if len(groups) > 2 else groups[1], others)
        totals = np.cumsum([rows[key] for key in own])
        middle = 1 + int(np.abs(totals - totals[-1] / 2).argmin())
        for cut in sorted({middle, len(own) - 1} & set(range(1, len(own)))):
            yield _Contrast(group, _span(own[cut:]), own[cut:], _span(own[:cut]), own[:cut])


def _span(keys: list[Key]) -> str:
    return keys[0].time if len(keys) == 1 else f"{keys[0].time} to {keys[-1].time}"
