"""Fills a page's template, so that the user's texts stay text."""

import re
from collections.abc import Mapping
from importlib import resources

import jinja2
from jinja2.filters import do_mark_safe

from textclf.readers import Text
from textclf.version import __version__

TEXT_CHARACTERS = 240
# Between the words of a name such as card_not_working, HUM:desc or PlayMusic.
_WORD_BREAK = re.compile(r"(?<=[_/.:|+])(?=[^\W\d_])|(?<=[a-z])(?=[A-Z][a-z])")


def fill(template: str, context: Mapping[str, object]) -> str:
    environment = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["percent"] = lambda value: "–" if value is None else f"{value:.1%}"
    environment.filters["number"] = "{:,}".format
    environment.filters["wrapping"] = lambda name: do_mark_safe("<wbr>").join(_WORD_BREAK.split(str(name)))
    environment.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    files = {path.name: path for path in resources.files(__package__).iterdir()}
    style, script, page = (files[name].read_text(encoding="utf-8") for name in ("report.css", "report.js", template))
    return environment.from_string(page).render(context, style=style, script=script, version=__version__)


def shown_text(text: Text) -> str:
    text = text if isinstance(text, str) else f"[{text[1]}] {text[0]}"
    return text[:TEXT_CHARACTERS] + "…" * (len(text) > TEXT_CHARACTERS)


def shown_place(place: str) -> str:
    """Without the file's path, which a page that gets shared should not give away."""
    return place.replace("\\", "/").rpartition("/")[2]
