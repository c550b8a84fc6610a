"""Nothing in the data can steer the terminal, and pipes get plain UTF-8."""

import io
import json

import numpy as np
from rich.table import Table

from textclf_cli.display import terminal


def test_escapes_and_direction_overrides_are_shown_not_obeyed():
    assert terminal.safe("\x1b[2J\x9b\r\u202e好 👩\u200d🔬") == "\\x1b[2J\\x9b\\r\\u202e好 👩\u200d🔬"


def test_messages_keep_markup_as_text_and_their_own_lines(capsys):
    terminal.show_error("[bold]x[/oops] :smile: \x1b]0;title\x07\n  second " + "long " * 50 + "end")
    terminal.show_warning("[red]")
    assert capsys.readouterr().err.splitlines() == [
        "Error: [bold]x[/oops] :smile: \\x1b]0;title\\x07",
        "  second " + "long " * 50 + "end",
        "Warning: [red]",
    ]


def test_a_wide_table_is_not_folded_in_a_pipe(capsys):
    table = Table("label", box=None)
    table.add_row("[b]" + "word " * 60 + "end")
    terminal.stdout.print(table)
    assert "[b]" + "word " * 60 + "end" in capsys.readouterr().out


def test_json_is_strict_and_inert(capsys):
    terminal.print_json({"a": [float("nan"), np.float32("inf")], np.int64(1): np.arange(2), "text": "\x1b\x9b\u202e好"})
    out = capsys.readouterr().out
    assert json.loads(out) == {"a": [None, None], "1": [0, 1], "text": "\x1b\x9b\u202e好"}
    assert out.rstrip("\n").isprintable()


def test_a_pipe_gets_utf8_whatever_the_locale(monkeypatch):
    pipe = io.TextIOWrapper(io.BytesIO(), encoding="cp1252", newline="\n")
    monkeypatch.setattr("sys.stdout", pipe)
    terminal.stdout.print("体育")
    assert pipe.buffer.getvalue() == "体育\n".encode()
