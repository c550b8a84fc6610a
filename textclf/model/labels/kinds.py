"""The registry of label kinds, and the choice of one for some data."""

from dataclasses import replace

from textclf.data.arguments import Labels
from textclf.errors import InputError, SettingsError
from textclf.model.labels.decision import Decision
from textclf.model.labels.hierarchy import BestPath, Hierarchy
from textclf.model.labels.multi import MultiLabel, Thresholds
from textclf.model.labels.ordered import Median, Ordered
from textclf.model.labels.single import Argmax, SingleLabel
from textclf.model.labels.space import LabelSpace
from textclf.readers import Layout
from textclf.settings import Settings

#: Each kind of label, with its decision.
KINDS: dict[type[LabelSpace], type[Decision]] = {
    SingleLabel: Argmax,
    MultiLabel: Thresholds,
    Ordered: Median,
    Hierarchy: BestPath,
}


def default_decision(space: LabelSpace) -> Decision:
    """The decision before anything is fitted."""
    return KINDS[type(space)](space)


def space_of(labels: Labels, multi_label: bool | None = None) -> LabelSpace:
    """Unless `multi_label` says otherwise, lists and 0/1 arrays are multi-label, except with one label a row."""
    if multi_label is None:
        multi_label = labels.are_lists and not labels.one_in_every_row
    kind = MultiLabel if multi_label else SingleLabel
    if labels.indicator_columns is not None:
        return kind(labels.indicator_columns, labels.dtype, indicator=True)
    values = [label for row in labels.values for label in row] if labels.are_lists else labels.values
    examples = {"number" if type(label) in (int, float) else isinstance(label, str): label for label in values}
    if len(examples) > 1:
        raise InputError(
            f"The labels mix types, as in {' and '.join(map(repr, examples.values()))}. Convert them to one type."
        )
    return kind(sorted(set(values)), labels.dtype, listed=labels.are_lists and kind is SingleLabel)


def with_structure(space: LabelSpace, layout: Layout, settings: Settings) -> LabelSpace:
    """The space with what the data and the settings say of how its labels relate: their parents, or their order."""
    has_parents, is_multi = isinstance(space, Hierarchy) or "label_paths" in layout, isinstance(space, MultiLabel)
    if settings.ordered and (has_parents or is_multi):
        what = "parents" if has_parents else "several labels for a text"
        raise SettingsError(f"Ordered labels lie on one scale, and this data has {what}. Leave one of the two out.")
    if has_parents and is_multi:
        raise SettingsError("A hierarchy gives each text one label. Leave multi_label or the parents out.")
    if layout.get("as_released"):
        space = replace(space, released_arrays=True)
    # A model that the run goes on from keeps its scale.
    if settings.ordered and not isinstance(space, Ordered):
        return Ordered.of(space, layout, settings.ordered if isinstance(settings.ordered, list) else None)
    return Hierarchy.of(space, layout) if has_parents else space
