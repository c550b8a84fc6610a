import numpy as np
import pytest

from textclf.model.abstention import Abstention
from textclf.model.goals import RuleGoals
from textclf.model.labels.multi import MultiLabel, Thresholds
from textclf.model.labels.single import Argmax, SingleLabel
from textclf.serving.reasons import reasons

ONE, SEVERAL = SingleLabel(["a", "b", "c"]), MultiLabel(["a", "b", "c"])
SURE = Abstention(0.9, 0.73, 0.92, 0.5)


@pytest.mark.parametrize(
    ("decision", "scores", "doubt", "expected"),
    [
        (Argmax(ONE), [0.5, 0.3, 0.2], 0, []),
        (Argmax(ONE), [0.4, 0.3, 0.3], 0.9, ["its scores are lowered"]),
        (Argmax(ONE, SURE), [0.8, 0.1, 0.1], 0.9, ["out of scope"]),
        (Argmax(ONE, SURE), [0.7299, 0.2, 0.0701], 0, ["scores 72.99% but needs 73.00%, for a precision of 90.0%"]),
        (Argmax(ONE, fallback=2), [0.1, 0.1, 0.8], 0.9, ["“c” is the fallback"]),
        (
            Argmax(ONE, SURE, [None, 0.2, None], [0, 0, 0]),
            [0.7, 0.3, 0],
            0,
            ["“b” is given from a score of 20.0%", "“b” is withheld as unsure: it scores 30.0%"],
        ),
        (
            Argmax(ONE, None, [None, 0.2, None], [0, 2.0, 0], 2),
            [0.6, 0.3, 0.1],
            0,
            ["“c” is the fallback", "“b” scores 30.0%, but on the validation rows no score was enough"],
        ),
        (Thresholds(SEVERAL), [0.9, 0.6, 0.1], 0, []),
        (Thresholds(SEVERAL), [0.9, 0.6, 0.7], 0, []),
        (Thresholds(SEVERAL), [0.1, 0.4, 0.1], 0, ["of its own", "“b” scores 40.0% but needs 50.0%"]),
        (Thresholds(SEVERAL, SURE), [0.9, 0.6, 0.1], 0, ["“b” is withheld as unsure"]),
        (
            Thresholds(SEVERAL, None, [0.5, 0.7, 0.1]),
            [0.9, 0.6, 0.2],
            0,
            ["of its own", "“b” scores 60.0% but needs 70.0%", "“c” scores 20.0% and needs 10.0%"],
        ),
    ],
    ids=range(12),
)
def test_the_reason_is_what_decided_the_answer(decision, scores, doubt, expected):
    answers = decision.answers(np.array([[0.0, 0.0, 1.0], scores]), np.array([0, doubt]))
    found = reasons(answers, 1, RuleGoals())
    assert len(found) == len(expected)
    assert all(words in sentence for words, sentence in zip(expected, found, strict=True)), found
