"""Says in words why an answer is not simply the label with the highest score."""

import numpy as np

from textclf.model.abstention import Abstention
from textclf.model.goals import RuleGoals
from textclf.model.labels.decision import Answers
from textclf.model.labels.hierarchy import Hierarchy
from textclf.model.labels.single import Argmax


def reasons(answers: Answers, row: int, goals: RuleGoals) -> list[str]:
    """The sentences for one row. An answer that is the likeliest label and no fallback needs none."""
    answer, decision = answers.take(np.array([row])), answers.decision
    is_in_scope = answer.in_scope[0]
    if decision.abstention and not is_in_scope:
        return [_out_of_scope(decision.abstention)]
    sentences = [] if is_in_scope else ["The text is unlike the training texts, so its scores are lowered."]
    if isinstance(decision, Argmax):
        sentences += _why_this_label(answer, decision, goals)
    else:
        sentences += _why_these_labels(answer, goals)
    if decision.abstention and answer.withheld.any():
        sentences += _why_withheld(answer, decision.abstention)
    return sentences


def _out_of_scope(abstention: Abstention) -> str:
    sentence = "The text is out of scope: it is unlike the training texts, so it gets no answer whatever its scores."
    if abstention.threshold > 1:
        return sentence
    return (
        f"{sentence} A text in scope gets its label from a score of {abstention.threshold:.1%}, "
        f"for a precision of {abstention.min_precision:.1%}."
    )


def _why_this_label(answer: Answers, decision: Argmax, goals: RuleGoals) -> list[str]:
    scores, label = answer.probabilities[0], int(answer.first[0])
    name, likeliest = _name(answer, label), _name(answer, int(scores.argmax()))
    given_from, floors = decision.given_from or [], decision.floors or []
    sentences = []
    if label == decision.fallback:
        sentences.append(f"{name} is the fallback, for texts that do not clearly belong to another label.")
    match answer.with_abstention(None).records()[0].get("reason"):
        case "median":
            sentences.append(
                f"{likeliest} is likelier, but the labels are ordered and {name} is their median: those below it add "
                f"up to {scores[:label].sum():.1%}, and those above it to {scores[label + 1 :].sum():.1%}."
            )
        case "path":
            sentences.append(
                f"{likeliest} is likelier by itself, but {name} has the likeliest path: its parents' scores count too."
            )
        case "recall":
            sentences.append(
                f"{likeliest} is likelier, but {name} is given from a score of {given_from[label]:.1%}"
                f"{_purpose(answer, label, goals, of_precision=False)}."
            )
        case "precision" | "fallback":
            without_floors = decision.with_rule(given_from, [0.0] * len(floors))
            held_back = int(without_floors.answers(answer.probabilities).first[0])
            sentences.append(
                f"{_name(answer, held_back)} {_against(scores[held_back], floors[held_back])}"
                f"{_purpose(answer, held_back, goals, of_recall=False)}. So it gives way to {name}."
            )
    return sentences


def _why_these_labels(answer: Answers, goals: RuleGoals) -> list[str]:
    """For multi-label: the likeliest label that misses its threshold, if it outscores a chosen one, and those."""
    scores, thresholds = answer.probabilities[0], answer.decision.label_thresholds or []
    chosen = answer.chosen.labels.tolist()
    missed = next((label for label in np.argsort(-scores, kind="stable").tolist() if label not in chosen), None)
    if missed is None:
        return []
    outscored = [label for label in chosen if scores[label] < scores[missed]]
    if chosen and not outscored:
        return []
    return ["Each label has a threshold of its own."] + [
        f"{_name(answer, label)} {_against(scores[label], thresholds[label])}{_purpose(answer, label, goals)}."
        for label in (missed, *outscored)
    ]


def _why_withheld(answer: Answers, abstention: Abstention) -> list[str]:
    space, precision = answer.decision.space, f"a precision of {abstention.min_precision:.1%}"
    if not isinstance(space, Hierarchy):
        scores, threshold = answer.probabilities[0], abstention.threshold
        return [
            f"{_name(answer, label)} is withheld as unsure: it {_against(scores[label], threshold)}, for {precision}."
            for label in answer.chosen.labels[answer.withheld]
        ]
    whole_path = answer.with_abstention(None).records()[0]["path"]
    levels = zip(space.level_names, whole_path, (*abstention.parents, abstention), strict=True)
    return [f"The answer stops at the deepest level that is sure enough for {precision}."] + [
        f"{level}: “{step['label']}” {_against(step['score'], own.threshold)}." for level, step, own in levels
    ]


def _name(answer: Answers, label: int) -> str:
    return f"“{answer.decision.space.classes[label]}”"


def _against(score: float, threshold: float) -> str:
    """A score beside its threshold, with as many digits as tell them apart."""
    if threshold > 1:
        return f"scores {score:.1%}, but on the validation rows no score was enough"
    digits = next((count for count in range(1, 5) if f"{score:.{count}%}" != f"{threshold:.{count}%}"), 1)
    return f"scores {score:.{digits}%} {'but' if score < threshold else 'and'} needs {threshold:.{digits}%}"


def _purpose(
    answer: Answers, label: int, goals: RuleGoals, *, of_recall: bool = True, of_precision: bool = True
) -> str:
    """The goals that set a label's threshold, as the end of a sentence."""
    name, found = answer.decision.space.classes[label], []
    if of_recall:
        found += [f"a recall of {value:.1%}" for own, value in goals.label_recall if own == name]
    if of_precision:
        found += [f"a precision of {value:.1%}" for own, value in goals.label_precision if own == name]
        if goals.min_precision and goals.fallback is not None:
            found.append(f"an overall precision of {goals.min_precision:.1%}")
    return f", for {' and '.join(found)}" if found else ""
