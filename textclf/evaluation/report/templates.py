"""Fills a page's template, so that the user's texts stay text."""

import re
from collections.abc import Mapping
from importlib import resources
from pathlib import Path

import jinja2
from jinja2.filters import do_mark_safe

from textclf.readers import Text
from textclf.support.atomic import write_atomic
from textclf.version import __version__

TEXT_CHARACTERS = 240
# Between the words of a name such as card_not_working, HUM:desc or PlayMusic.
_WORD_BREAK = re.compile(r"(?<=[_/.:|+])(?=[^\W\d_])|(?<=[a-z])(?=[A-Z][a-z])")


def write_page(
    path: Path,
    template: str,
    contexts: Mapping[str | None, Mapping[str, object]],
    *,
    title: str,
    texts_from: str | None,
    script: str | None = None,
) -> None:
    """The template is filled once for each target. `texts_from` names the data, if the page holds texts of it."""
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["percent"] = lambda value: "–" if value is None else f"{value:.1%}"
    environment.filters["number"] = "{:,}".format
    environment.filters["wrapping"] = lambda name: do_mark_safe("<wbr>").join(_WORD_BREAK.split(str(name)))
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    body, bodies = environment.from_string(_read(template)), {}
    for number, (target, context) in enumerate(contexts.items(), 1):
        # The suffix keeps the ids of one target's part from those of another's.
        bodies[target] = body.render(context, target=target, suffix=f"-of-{number}" * (number > 1))
    page = environment.from_string(_read("page.html")).render(
        bodies=bodies,
        title=title,
        texts_from=texts_from,
        style=_read("report.css"),
        script=script and _read(script),
        version=__version__,
    )
    # Half of a surrogate pair, as in a text cut within an emoji, cannot be encoded.
    write_atomic(path, page.encode("utf-8", "replace"))


def _read(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")


def shown_text(text: Text) -> str:
    text = text if isinstance(text, str) else f"[{text[1]}] {text[0]}"
    return text[:TEXT_CHARACTERS] + "…" * (len(text) > TEXT_CHARACTERS)


def shown_place(place: str) -> str:
    """Without the file's path, which a page that gets shared should not give away."""
    return place.replace("\\", "/").rpartition("/")[2]
