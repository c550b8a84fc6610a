"""`discover`: the Python form of `textclf discover`."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from textclf.data.arguments import Texts, as_texts
from textclf.discovery import discovering
from textclf.discovery.naming import unused_name
from textclf.discovery.result import Discovery, Overlap
from textclf.errors import InputError, ServerError
from textclf.evaluation.reporting import check_report
from textclf.findings import Finding, warn, warn_all
from textclf.llm.chat import Chat
from textclf.llm.naming import ask_for_names
from textclf.readers.descriptions import GivenDescriptions, read_descriptions
from textclf.readers.labels.keys import spelling_key


def discover(
    texts: Texts,
    count: int | None = None,
    *,
    label_descriptions: "GivenDescriptions | None" = None,
    llm: str | None = None,
    url: str | None = None,
    pretrained: str | os.PathLike[str] | None = None,
    seed: int = 0,
    report: str | os.PathLike[str] | None = None,
) -> Discovery:
    """Group texts into named categories, and give every text one.

    Args:
        texts: The texts, in any language.
        count: The number of categories, with any that are given. By default it is chosen.
        label_descriptions: Labels to keep, as for `TextClassifier`. What they miss becomes new categories.
        llm: The name of an LLM that is to name the new categories, from a few texts of each.
        url: That of its server, which has OpenAI's chat API. Any key is read from `TEXTCLF_LLM_KEY`.
        pretrained: The encoder, as for `embed`.
        seed: The same texts and seed give the same result.
        report: An HTML file to write.

    Returns:
        The keys of `textclf discover --json` as attributes; `text_labels`, with each text's category; and
        `descriptions`, for `label_descriptions`.
    """
    if not (isinstance(seed, int | np.integer) and 0 <= seed < 2**32):
        raise InputError(f"The seed must be a whole number from 0 to {2**32 - 1} (got {seed!r}).")
    if report is not None:
        check_report(Path(report))
    chat = None if llm is None and url is None else Chat(llm or "", url or "")
    known, findings = ({}, []) if label_descriptions is None else read_descriptions(label_descriptions)
    whole = [text if isinstance(text, str) else " ".join(text) for text in as_texts(texts, "texts")]
    name = None if pretrained is None else os.fspath(pretrained)
    result = discovering.discover(whole, count, known, pretrained=name, seed=int(seed))
    result = replace(result, warnings=[*warn_all(findings), *result.warnings])
    result = _named_by(chat, result) if chat else result
    if report is not None:
        from textclf.discovery.page import write_discovery

        write_discovery(Path(report), result, "the texts")
    return result


def _named_by(chat: Chat, result: Discovery) -> Discovery:
    """The categories are not lost over their names: one that gets none keeps that from its keywords."""
    new, findings = [category for category in result.labels if category.given is None], list[Finding]()
    try:
        answers = ask_for_names(chat, [(category.keywords, category.examples) for category in new]) if new else []
    except ServerError as error:
        return replace(result, warnings=[*result.warnings, warn("not_named", f"The names are from keywords. {error}")])
    if unnamed := answers.count(None):
        findings.append(warn("not_named", f"{chat.llm} gave no usable name for {unnamed:,} of the categories."))
    names = {category.name: category.name for category in result.labels if category.given is not None}
    used = set(map(spelling_key, names))
    for category, answer in zip(new, answers, strict=True):
        names[category.name] = unused_name([*filter(None, [answer]), category.name], used)
    return replace(
        result,
        labels=[replace(category, name=names[category.name]) for category in result.labels],
        text_labels=[name and names[name] for name in result.text_labels],
        overlaps=[Overlap(names[item.first], names[item.second], item.share) for item in result.overlaps],
        warnings=[*result.warnings, *findings],
    )
