"""Recognizes markup, configuration and source code, whose lines would otherwise pass for labelled rows."""

import re
from dataclasses import dataclass

_MIN_SHARE_OF_LINES = 0.6
_COMMENT = re.compile(r"\s*(#(\s|#|$)|//|/\*|\*/|--\s|;\s|%\s)")


@dataclass(frozen=True)
class Syntax:
    name: str
    suffixes: str
    #: Matches the start of a line that is typical of it.
    line: str
    #: Matches the start of a file that can be nothing else.
    opening: str = "(?!)"


_SYNTAXES = (
    Syntax(
        "HTML or XML",
        ".xml .html .htm .xhtml .svg .xliff .tmx .rss .plist",
        r"\s*<[/?!]?[\w:-]+(\s[^<>]*|/)?>(.*>)?\s*$",
        r"(?i)<(!doctype |html[ >]|\?xml )|<([\w:-]+)(\s[^<>]*)?>\s*\n(?=\s*<)",
    ),
    Syntax(
        "SQL",
        ".sql",
        r"\s*((INSERT|CREATE|SELECT|UPDATE|DELETE|DROP|ALTER|VALUES|FROM|WHERE|SET|BEGIN|COMMIT|PRAGMA)\b"
        r"|(?i:(insert into|delete from|(create|drop|alter) (table|index|view))\b|(select|update) .*;\s*$)"
        r"|\((\d+, ?)?'.*\)[,;]?\s*$)",
        r"(?i)(create table|drop table|insert into) (if (not )?exists )?\S+\s*(\(|;|values)|begin( transaction)?;",
    ),
    Syntax(
        "a configuration file, such as INI or TOML",
        ".ini .cfg .conf .toml .properties .env",
        r"""\s*(\[\[?[\w .:"'/-]+\]\]?\s*$|(export )?["\w][\w."-]*\s*=)""",
        r"""\[\[?[\w .:"'/-]+\]\]?\s*\n\s*[\w. -]+\s*[=:]""",
    ),
    Syntax(
        "YAML",
        ".yml .yaml",
        r"""---\s*$|\s*(- +)?["']?[\w.-]+["']?:\s*([|>][-+]?\s*)?$|(\s+(- +)?|- +)["']?[\w.-]+["']?:\s|\s+- |- [\[{]""",
        r"""%YAML|(---\s*\n)?(["']?[\w.-]+["']?: .*\n\s*)*["']?[\w.-]+["']?:\s*([|>][-+]?\s*)?\n(- |\s+\S)""",
    ),
    Syntax(
        "source code",
        ".py .js .jsx .ts .tsx .java .kt .c .h .cpp .hpp .go .rs .rb .php .sh .bash .css .swift .scala .lua .ipynb",
        r"""\s*(import [\w{*"'(]|from [\w.]+ import |#(include|define|ifn?def|endif|pragma)\b|@\w+(\(.*\))?\s*$"""
        r"|(def|class|func|fn|function|package|module) [\w.]+\s*([(:{;<]|$)|(const|let|var) \w+\s*[=:;]"
        r"|(return|raise|yield|assert|echo|puts|end|else|fi|done)\b[^.?!]*$|(if|elif|for|while|with|try|except)\b.*:\s*$"
        r"""|[\w.\[\]"']+ *(:|[-+*/|])?= |[\w.]+\(.*\)[,;]?\s*$|[\])}]+[,;]?\s*$|[\[({]["'{].*[\])}],?\s*$"""
        r"|[\w-]+: .*;\s*$|.*(\{|\);|=.*;)\s*$)",
        r"#!/|<\?php",
    ),
    Syntax("Markdown", ".md .markdown", r"\s*(#{1,6} |[-*>] |```)", r"#{1,6} .*\n\s*(#{1,6} |[-*] )"),
    Syntax("an ARFF file", ".arff", "(?!)", r"(?i)@relation\s"),
    Syntax("LaTeX or BibTeX", ".tex .bib", r"\s*\\[a-z]+", r"\\documentclass|@\w+\{\S*,\s*\n"),
    Syntax("a file of subtitles", ".srt .vtt", "(?!)", r"WEBVTT|\d+\s*\n[\d:,.]+ --> "),
    Syntax("a calendar or an address book", ".ics .vcf", "(?!)", r"BEGIN:V[A-Z]+\s"),
    Syntax("a catalogue of translations", ".po .pot", r'msg(id|str|ctxt)\S* "'),
)


def syntax_of_suffix(suffix: str) -> str | None:
    return next((syntax.name for syntax in _SYNTAXES if suffix in syntax.suffixes.split()), None)


def syntax_of_lines(lines: list[str]) -> str | None:
    """The kind of structured file that begins with these lines, if any."""
    filled = [line[:1000] for line in lines[:300] if line.strip()]
    content = [line for line in filled if not _COMMENT.match(line)]
    starts = {"\n".join(some[:30]).lstrip() + "\n" for some in (filled, content)}
    for syntax in _SYNTAXES:
        if any(re.match(syntax.opening, start) for start in starts):
            return syntax.name
    matches = {
        syntax.name: {number for number, line in enumerate(content) if re.match(syntax.line, line)}
        for syntax in _SYNTAXES
    }
    if len(content) > 1 and len(set().union(*matches.values())) >= _MIN_SHARE_OF_LINES * len(content):
        return max(matches, key=lambda name: len(matches[name]))
    return "YAML" if _are_keys_and_values(content) else None


def _are_keys_and_values(lines: list[str]) -> bool:
    """Whether the lines are `key: value`, with each key once in the file or once in each record. Labels recur."""
    matches = [re.match(r"([\w.-]+): ", line) for line in lines if line.strip() != "---"]
    keys = [match[1] for match in matches if match]
    period = len(set(keys))
    return len(keys) == len(matches) and period > 1 and keys[period:] == keys[:-period]
