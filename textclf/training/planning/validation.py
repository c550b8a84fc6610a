"""Chooses a run's validation rows: texts that are new to the model which is scored on them.

Rows are drawn at random or by their time, with their groups. One that has a near-duplicate among the training rows
does not validate, and only counts in the score with repeats.
"""

import logging
import random
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from textclf.data.examples import Examples
from textclf.data.opening import representative
from textclf.data.row_facts import row_keys, text_keys
from textclf.data.rows import Rows
from textclf.data.split import cluster_numbers, fold_rows, held_out_rows, latest_rows, rows_never_held_out
from textclf.errors import InputError
from textclf.evaluation.metrics import unknown_label_findings
from textclf.findings import Finding
from textclf.readers import Text, text_part
from textclf.text.misspelling import misspelt
from textclf.text.near_duplicates import families
from textclf.training.planning.plan import Plan
from textclf.training.planning.side_rows import Kind, SideRows
from textclf.training.planning.weights import normalized_weights
from textclf.training.spec import MIN_VALIDATION_ROWS, TrainSpec

#: Flags each of a plan's validation rows that has a near-duplicate among the training rows beyond the plan's own.
RepeatFinder = Callable[[Plan], np.ndarray]

# The trainers that can afford it cross-validate below this many different texts, if those have few enough copies.
_TEXTS_TO_HOLD_OUT, _FOLDS, _MOST_COPIES_TO_CROSS_VALIDATE = 1500, 5, 4
# What feature columns add to the text is learned from the validation rows, so more of them are needed.
_TEXTS_TO_HOLD_OUT_WITH_COLUMNS = 10_000
# In an update, each fold costs as much as the stand-ins do.
_NEW_TEXTS_TO_HOLD_OUT = 400
# With fewer repeats there is no score of their own. With more, whole families are held out to have enough new texts.
_LEAST_REPEATS_TO_REPORT, _MOST_REPEATS_TO_SET_ASIDE = 0.02, 1 / 3
# New texts are too few to validate if they are under this number, and under this share of the rows that were drawn.
_ENOUGH_NEW_TEXTS, _ENOUGH_NEW_SHARE = 30, 0.1
_MOST_EARLIER_ROWS, _EARLIER_SHARE = 2000, 0.1
_MISSPELT_TEXTS, _MISSPELT_CHARACTERS = (50, 400), 20_000
_TOO_RARE = "their label has too few different texts or groups"
_ONLY_REPEATS = Finding(
    "only_repeats",
    "Nearly every text has a near-duplicate in training, so the validation score is that of such repeats. It says "
    "nothing of texts that are new.",
)


def with_held_out_rows(
    plan: Plan, spec: TrainSpec, whole_labels: np.ndarray, find_repeats: RepeatFinder | None = None
) -> Plan:
    """`whole_labels` flags those with no rows beyond the plan's. `find_repeats` is for a plan on a stream's sample."""
    if not (plan.settings.validation_fraction or spec.cross_validate):
        return plan
    splitter = _Splitter(plan, spec, whole_labels)
    if spec.cross_validate:
        # Every row is to be scored.
        split = splitter.by_families(splitter.families)
    elif plan.layout.get("as_released"):
        # A run that 0.1.0 began keeps the rows on which its checkpoint was scored.
        split = splitter.by_families(plan.keys)
    else:
        split = splitter.on_new_texts(find_repeats)
    held_out, count = len(split.validation_rows), len(plan.texts)
    if held_out < spec.min_validation_rows:
        message = (
            f"Too few rows to validate: only {held_out} of {count:,} could be held out. All rows are used for a "
            "fixed number of steps, and there is no validation score. Add rows, or evaluate on other data."
        )
        return plan.with_findings([Finding("no_validation", message)])
    if held_out < MIN_VALIDATION_ROWS:
        message = f"Only {held_out} of {count} rows are held out, so validation scores say little. Add rows."
        return split.with_findings([Finding("few_validation_rows", message)])
    return split


class _Splitter:
    def __init__(self, plan: Plan, spec: TrainSpec, whole_labels: np.ndarray) -> None:
        self._plan, self._spec, self._whole_labels = plan, spec, whole_labels
        self._rows = np.arange(len(plan.texts))
        self.families = families(list(map(text_part, plan.texts)))
        # Pairs are linked by their first text: one sentence with several aspects would otherwise be on both sides.
        self._links = [text_keys(map(text_part, plan.texts)) if plan.initialization.paired else self._rows]
        self._links += [] if plan.rows.groups is None else [plan.rows.groups]
        # A hard row would make the model look worse than it is, and one that a model labelled, better.
        self._may_validate = (
            plan.rows.are_from("model") if plan.validates_on_model_labels else plan.rows.is_representative
        )
        self._barred = ~self._may_validate
        if plan.validates_on_model_labels:
            logging.getLogger("textclf").info("A model gave these labels, so the scores below are agreement with it.")
        elif barred := int(self._barred.sum()):
            message = (
                "%d rows were picked for being hard, made up or labelled by a model, so only the other %d validate."
            )
            logging.getLogger("textclf").info(message, barred, len(self._rows) - barred)
        if plan.base_model:
            self._barred |= np.isin(plan.keys, plan.base_model.model.seen.training_keys)

    def on_new_texts(self, find_repeats: RepeatFinder | None) -> Plan:
        is_timed = self._plan.rows.times is not None
        drawn = self._by_time() if is_timed else self.by_families(self._rows)
        split = _without_repeats(drawn, self.families, find_repeats)
        if split.repeated_share > _MOST_REPEATS_TO_SET_ASIDE and not (is_timed or find_repeats):
            split = self._by_families_beside(drawn)
        if _has_enough_new_texts(split, drawn, self._spec.min_validation_rows):
            return split
        # Only exact copies are kept apart.
        split = _without_copies(drawn) if is_timed else self.by_families(self._plan.keys)
        return split.with_findings([_ONLY_REPEATS])

    def by_families(self, family_of: np.ndarray) -> Plan:
        """Rows with the same value in `family_of` stay on one side."""
        plan, links, is_described = self._plan, [*self._links, family_of], bool(self._spec.descriptions[0])
        if self._cross_validates():
            folds = fold_rows(plan.truth, links, _FOLDS, plan.settings.seed, self._barred, described=is_described)
            # A student can be scored only on rows that none of its teachers saw.
            folds = folds[:1] if plan.may_teach and plan.unlabelled and not self._spec.cross_validate else folds
        else:
            folds = [self._drawn(links, plan.settings.validation_fraction, self._barred)]
        split = _with_folds(plan, [rows for fold in folds if len(rows := self._with_weight(fold))])
        if is_described or not split.folds:
            return split
        hard = rows_never_held_out(plan.truth, links, self._whole_labels, cross_validates=split.cross_validates)
        hard = self._with_weight(hard[~self._barred[hard]])
        # As large a share of them stands in the score as of the other rows.
        share = len(split.validation_rows) / max(1, int(np.count_nonzero(plan.weights)) - len(hard))
        counted = np.sort(np.random.default_rng(plan.settings.seed).permutation(hard)[: round(share * len(hard))])
        return _with_unvalidated(split, counted, len(hard))

    def _by_families_beside(self, drawn: Plan) -> Plan:
        """Whole families validate, a row for each. The rows that were drawn from the others show the repeats."""
        split = self.by_families(self.families)
        if not split.folds:
            return split
        side, held_back = list[SideRows](), list[np.ndarray]()
        for number, fold in enumerate(split.folds):
            rows = np.setdiff1d(drawn.folds[number], fold) if number < len(drawn.folds) else fold[:0]
            rows = np.setdiff1d(rows, _needed_for_a_label(split, split.rows_to_fit(number), rows))
            side.append(_side_rows(split, "drawn", number, rows))
            held_back.append(np.union1d(fold, rows))
        folds = [_one_of_each_text(split, fold, self.families) for fold in split.folds]
        unvalidated = _one_of_each_text(split, split.unvalidated_rows, self.families)
        return replace(_with_folds(split, folds, held_back), side_rows=side, unvalidated_rows=unvalidated)

    def _by_time(self) -> Plan:
        """The latest rows, and beside them some earlier ones at random."""
        plan, times = self._plan, self._plan.rows.times
        assert times is not None
        # There are no folds to make up for a small share of few rows.
        fraction = min(0.5, plan.settings.validation_fraction * (2 if len(times) < _TEXTS_TO_HOLD_OUT else 1))
        if (times == times[0]).all():
            raise InputError(f"{plan.datasets[0].name}: every row has the date {times[0]}. Give dates that differ.")
        latest, earlier = latest_rows(times, cluster_numbers(self._links), fraction, self._barred)
        latest, is_learned = self._with_weight(latest), plan.truth.subset(earlier).counts() > 0
        if plan.base_model:
            is_learned[plan.base_model.labels.columns] = True
        if plan.space.labels_compete and is_learned.sum() < 2:
            raise InputError(
                f"{plan.datasets[0].name}: the earlier rows all have one label, so nothing that is learned from them "
                "can be validated on the latest. Check the dates, or train without them."
            )
        unlearned = latest[~is_learned[plan.y[latest]]] if plan.space.labels_compete else latest[:0]
        share = min(_EARLIER_SHARE * len(earlier), len(latest), _MOST_EARLIER_ROWS) / len(times)
        at_random = self._with_weight(self._drawn(self._links, share, self._barred | ~np.isin(self._rows, earlier)))
        at_random = np.setdiff1d(at_random, _needed_for_a_label(plan, earlier, at_random))
        held_back = np.union1d(np.setdiff1d(self._rows, earlier), at_random)
        split = _with_folds(plan, [np.setdiff1d(latest, unlearned)], [held_back])
        split = replace(split, side_rows=[_side_rows(plan, "earlier", 0, at_random)] if len(at_random) else [])
        return _with_unvalidated(split, unlearned, len(unlearned), "no earlier row has their label")

    def _cross_validates(self) -> bool:
        settings, as_released = self._plan.settings, self._plan.layout.get("as_released")
        is_solver_with_columns = settings.trainer != "search" and self._plan.layout.get("feature_columns")
        few = _TEXTS_TO_HOLD_OUT_WITH_COLUMNS if is_solver_with_columns else _TEXTS_TO_HOLD_OUT
        few = _NEW_TEXTS_TO_HOLD_OUT if self._plan.replays and not as_released else few
        # A head's folds cost little beside its encoder, and let it learn from the few rows that may validate.
        counted = self._rows[self._may_validate] if settings.trainer == "head" and not as_released else self._rows
        if few <= (size := len(counted)) < _MOST_COPIES_TO_CROSS_VALIDATE * few and not as_released:
            size = len(_one_of_each_text(self._plan, counted, self.families))
        return self._spec.cross_validate or (settings.trainer != "loop" and size < few)

    def _drawn(self, links: list[np.ndarray], fraction: float, barred: np.ndarray) -> np.ndarray:
        plan = self._plan
        like = None if plan.layout.get("as_released") else self._may_validate
        return held_out_rows(plan.truth, links, fraction, plan.settings.seed, barred, like=like)

    def _with_weight(self, rows: np.ndarray) -> np.ndarray:
        """A weight of 0 is scikit-learn's way to drop a row, so such a row must not choose the best epoch."""
        return rows[self._plan.weights[rows] > 0]


def with_validation_file(
    plan: Plan, validation: Examples, training_keys: np.ndarray, find_repeats: RepeatFinder | None = None
) -> Plan:
    data, space, count = plan.datasets[0], plan.space, len(plan.texts)
    validation, findings = representative(validation, "validate")
    if plan.base_model:
        is_seen = np.isin(text_keys(validation.rows.texts), plan.base_model.model.seen.training_keys)
        validation = _without_seen(validation, is_seen, "the earlier model's training data", findings)
    # A run that 0.1.0 began keeps the rows on which its checkpoint was scored.
    if not (as_released := data.about.layout.get("as_released")):
        is_seen = np.isin(row_keys(validation.rows), row_keys(plan.rows) if plan.rows.columns else training_keys)
        validation = _without_seen(validation, is_seen & ~validation.facts().empty, data.name, findings)
    truth = validation.encode_labels(space)
    if len(validation) and isinstance(validation.rows.texts[0], str) == plan.initialization.paired:
        raise InputError(f"Only one of {data.name} and {validation.name} has pairs of texts. Give both in one form.")
    if not (truth.labels < len(space.classes)).any():
        raise InputError(
            f"{validation.name}: no row has a label that occurs in {data.name}, so it cannot validate the model. "
            "Check its label column."
        )
    findings += unknown_label_findings(space, truth)
    # Validation rows are trained on only in a refit.
    rows = replace(validation.rows, weights=normalized_weights(plan.settings, validation, space, truth))
    drawn = replace(
        plan.with_findings(findings),
        datasets=[data, validation],
        rows=Rows.concat([plan.rows, rows]),
        truth=plan.truth.followed_by(truth),
        keys=np.append(plan.keys, text_keys(rows.texts)),
        folds=[np.arange(count, count + len(validation))],
    )
    if as_released:
        return drawn
    split = _without_repeats(drawn, families(list(map(text_part, drawn.texts))), find_repeats)
    least = min(MIN_VALIDATION_ROWS, len(validation) // 2 + 1)
    return split if _has_enough_new_texts(split, drawn, least) else drawn.with_findings([_ONLY_REPEATS])


def with_misspelt_copies(plan: Plan) -> Plan:
    """On these, calibration learns what a typing mistake does to the scores."""
    generator, copies, characters = random.Random(plan.settings.seed), dict[int, Text](), 0
    rows, (fewest, most) = np.intersect1d(plan.validation_rows, plan.labelled_rows).tolist(), _MISSPELT_TEXTS
    for row in generator.sample(rows, min(len(rows), most)):
        text = plan.texts[row]
        if (characters := characters + len(text_part(text))) > _MISSPELT_CHARACTERS:
            break
        if (changed := misspelt(text_part(text), generator)) != text_part(text):
            copies[row] = changed if isinstance(text, str) else (changed, text[1])
    by_fold = [np.intersect1d(fold, list(copies)) for fold in plan.folds] if len(copies) >= fewest else []
    side = [SideRows("misspelt", n, own, [copies[row] for row in own.tolist()]) for n, own in enumerate(by_fold)]
    return replace(plan, side_rows=[*plan.side_rows, *side])


def _without_repeats(drawn: Plan, family_of: np.ndarray, find_repeats: RepeatFinder | None) -> Plan:
    """Each new text validates once. The other rows that were drawn are scored beside them."""
    folds, held_back, side = [], [], list[SideRows]()
    for number, fold in enumerate(drawn.folds):
        training = drawn.rows_to_fit(number)
        is_repeat = np.isin(family_of[fold], family_of[training])
        is_repeat |= find_repeats(drawn) if find_repeats else False
        folds.append(_one_of_each_text(drawn, fold[~is_repeat], family_of))
        held_back.append(np.setdiff1d(np.arange(len(drawn.texts)), training))
        side.append(_side_rows(drawn, "drawn", number, np.setdiff1d(fold, folds[-1])))
    share = sum(len(own.rows) for own in side) / max(1, len(drawn.validation_rows))
    split = replace(drawn, folds=folds, held_back=held_back, repeated_share=share, validation_is_drawn=True)
    return replace(split, side_rows=[*drawn.side_rows, *(side if share >= _LEAST_REPEATS_TO_REPORT else [])])


def _without_copies(drawn: Plan) -> Plan:
    (fold,) = drawn.folds
    return replace(drawn, folds=[fold[~np.isin(drawn.keys[fold], drawn.keys[drawn.training_rows])]])


def _has_enough_new_texts(split: Plan, drawn: Plan, least: int) -> bool:
    new, total = len(split.validation_rows), len(drawn.validation_rows)
    enough = max(min(least, total), min(_ENOUGH_NEW_TEXTS, _ENOUGH_NEW_SHARE * total))
    return total < least or (new >= enough and all(map(len, split.folds)))


def _one_of_each_text(plan: Plan, rows: np.ndarray, family_of: np.ndarray) -> np.ndarray:
    """A random row of each family. Rows that differ in their pair or in a feature column all stay."""
    shuffled = np.random.default_rng(plan.settings.seed).permutation(rows)
    identities = family_of[shuffled].astype(np.uint64)
    if plan.initialization.paired or plan.rows.columns:
        some = plan.rows.take(shuffled)
        identities ^= row_keys(replace(some, texts=["" if isinstance(text, str) else text[1] for text in some.texts]))
    return np.sort(shuffled[np.unique(identities, return_index=True)[1]])


def _needed_for_a_label(plan: Plan, training: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """Those of the rows to be `taken` from `training` with a label that would be left without a row."""
    truth, left = plan.truth.subset(taken), plan.truth.subset(np.setdiff1d(training, taken)).counts()
    return taken[truth.rows[left[truth.labels] == 0]]


def _with_folds(plan: Plan, folds: list[np.ndarray], held_back: list[np.ndarray] | None = None) -> Plan:
    held_back = held_back or folds
    training_rows = np.setdiff1d(plan.training_rows, held_back[0]) if len(folds) == 1 else plan.training_rows
    return replace(plan, training_rows=training_rows, folds=folds, held_back=held_back)


def _side_rows(plan: Plan, kind: Kind, fold: int, rows: np.ndarray) -> SideRows:
    return SideRows(kind, fold, rows, plan.texts_of(rows))


def _with_unvalidated(plan: Plan, counted: np.ndarray, total: int, cause: str = _TOO_RARE) -> Plan:
    findings = unvalidated_findings(len(counted), total, len(plan.texts), cause)
    return replace(plan.with_findings(findings), unvalidated_rows=counted) if findings else plan


def unvalidated_findings(counted: int, total: int, row_count: int, cause: str = _TOO_RARE) -> list[Finding]:
    """Of `total` rows that could not be validated, so many are `counted` in the score."""
    how = "They count" if counted == total else "In proportion, they count"
    message = (
        f"{total:,} of the {row_count:,} rows could not be validated, since {cause}. {how} as wrong in the final "
        "validation score. The scores of each epoch, the calibration and --min-precision leave them out, and so lean "
        "high. Add rows for the rare labels, or merge them."
    )
    return [Finding("rows_not_validated", message)] if counted else []


def _without_seen(validation: Examples, is_seen: np.ndarray, source: str, findings: list[Finding]) -> Examples:
    """Such rows would flatter the score, and make the calibration too sure."""
    if not is_seen.any():
        return validation
    message = f"{is_seen.sum():,} of the {len(is_seen):,} rows of {validation.name} are also in {source}"
    if is_seen.all():
        raise InputError(f"{message}, so they cannot validate the model. Give other rows, or none.")
    findings.append(Finding("rows_left_out", f"{message}, so they do not validate the model."))
    return validation.take(np.flatnonzero(~is_seen))
