"""`prelabel`: the Python form of `textclf prelabel`."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from textclf.api.comparing import Model, scorer_of
from textclf.data.arguments import Texts, as_texts
from textclf.data.cache.entries import cache_folder
from textclf.data.row_facts import text_keys
from textclf.data.rows import Rows
from textclf.errors import InputError, option
from textclf.findings import Finding, warn_all
from textclf.llm.chat import PARALLEL, TIMEOUT_SECONDS, Chat
from textclf.llm.journal import Journal, key_of
from textclf.llm.labelling import Answer, Question, ask_for_labels
from textclf.readers import Text
from textclf.readers.corpus import Source
from textclf.readers.descriptions import GivenDescriptions, read_descriptions

if TYPE_CHECKING:
    from textclf.model.scorer import Scorer


@dataclass(frozen=True)
class Prelabelled:
    """The lists have an entry for each text that was chosen, which without a count is every one."""

    # Positions among the texts that were given.
    indices: list[int] = field(repr=False)
    texts: list[Text] = field(repr=False)
    # None where no label fits, or there is no answer.
    labels: list[Answer] = field(repr=False)
    is_answered: list[bool] = field(repr=False)
    # With a count: why each was chosen, as `suggest` says.
    reasons: list[str] | None = field(repr=False)
    labelled_by: str
    # The different texts that this run sent, and those of them on which the server failed.
    sent: int
    failed: int
    warnings: list[Finding]

    def training_rows(self) -> dict[str, Any]:
        """The arguments of `fit` for the texts that got a label: `X`, `y` and `sources`."""
        rows = [row for row, label in enumerate(self.labels) if label is not None]
        sources: list[Source] = ["model"] * len(rows)
        return {"X": [self.texts[row] for row in rows], "y": [self.labels[row] for row in rows], "sources": sources}


def prelabel(
    texts: Texts,
    label_descriptions: GivenDescriptions,
    *,
    llm: str,
    url: str,
    count: int | None = None,
    model: "Model | None" = None,
    multi_label: bool | None = None,
    parallel: int = PARALLEL,
    timeout: float = TIMEOUT_SECONDS,
    seed: int = 0,
) -> Prelabelled:
    """Have an LLM label texts from a list. The answers are kept in the cache, so no text is asked about twice.

    Args:
        texts: The texts, which are sent to the server.
        label_descriptions: A list of labels, a dict from label to descriptions, or a file.
        llm: The model's name on the server.
        url: That of a server with OpenAI's chat API. Any key is read from `TEXTCLF_LLM_KEY`.
        count: Ask about only so many different texts: at random, or those that teach `model` most.
        model: A fitted classifier, a predictor or a model folder.
        multi_label: Whether a text may have any number of labels. By default as for `model`, or else not.
        parallel: The requests at a time.
        timeout: The seconds after which a request is tried again.
        seed: For the choice of texts.
    """
    chat, scorer = (
        Chat(llm, url, parallel=parallel, timeout=timeout),
        None if model is None else scorer_of(model, "model"),
    )
    rows = scorer.rows_of(texts, "texts") if scorer else Rows(as_texts(texts, "texts"))
    journal = Journal(cache_folder() / f"answers-{key_of(chat.url)}" / "answers.jsonl")
    return prelabel_rows(chat, journal, rows, label_descriptions, count, scorer, multi_label=multi_label, seed=seed)


def prelabel_rows(
    chat: Chat,
    journal: Journal,
    rows: Rows,
    label_descriptions: GivenDescriptions,
    count: int | None,
    scorer: "Scorer | None",
    *,
    multi_label: bool | None,
    seed: int,
    known: Rows | None = None,
) -> Prelabelled:
    """A count is not spent on the `known` rows, which have labels."""
    descriptions, findings = read_descriptions(label_descriptions)
    if multi_label is None:
        multi_label = scorer is not None and not scorer.model.head.space.labels_compete
    if not len(rows):
        raise InputError("There are no texts to label. Give at least one.")
    indices, reasons = _chosen(rows, count, scorer, known or Rows([]), seed)
    texts = [rows.texts[index] for index in indices]
    answers = ask_for_labels(chat, Question(descriptions, multi_label), texts, journal)
    return Prelabelled(
        indices=indices,
        texts=texts,
        labels=list(map(answers.by_position.get, range(len(texts)))),
        is_answered=[row in answers.by_position for row in range(len(texts))],
        reasons=reasons,
        labelled_by=f"model:{chat.llm}",
        sent=answers.sent,
        failed=answers.failed,
        warnings=[*warn_all(findings), *answers.findings],
    )


def _chosen(
    rows: Rows, count: int | None, scorer: "Scorer | None", known: Rows, seed: int
) -> tuple[list[int], list[str] | None]:
    if count is None and scorer:
        raise InputError(f"A model chooses which texts to ask about. Say how many, with {option('count')}.")
    if count is None:
        return list(range(len(rows))), None
    if not (isinstance(count, int | np.integer) and count > 0):
        raise InputError(f"{option('count')} must be a whole number, at least 1 (got {count!r}).")
    if scorer:
        from textclf.api.suggesting import suggest

        reasons = {item["index"]: item["reason"] for item in suggest(scorer, rows, count, known=known, seed=seed)}
        return sorted(reasons), [reasons[index] for index in sorted(reasons)]
    keys, distinct = np.unique(text_keys(rows.texts), return_index=True)
    free = distinct[~np.isin(keys, text_keys(["", *known.texts]))]
    # A larger count then has the texts of a smaller one, which are not asked about again.
    indices = np.sort(np.random.default_rng(seed).permutation(free)[:count]).tolist()
    if not indices:
        raise InputError("Every text is empty or has been labelled already. Give more texts.")
    return indices, ["random"] * len(indices)
