"""A message names an option as its reader would type it."""

import pandas as pd
import pytest

from textclf.data.tables import layout_of
from textclf.errors import InputError, option, options_as_flags


@pytest.mark.parametrize(
    ("name", "value", "keyword", "flag"),
    [
        ("text_column", None, "text_column=", "--text-column"),
        ("text_column", 2, "text_column=2", "--text-column 2"),
        ("text_column", "评论", "text_column='评论'", "--text-column 评论"),
        ("text_column", ["a b", 3], "text_column=['a b', 3]", "--text-column 'a b' --text-column 3"),
        ("separator", "\t", r"separator='\t'", r"--separator '\t'"),
        ("header", True, "header=True", "--header"),
        ("header", False, "header=False", "--no-header"),
    ],
)
def test_an_option_is_a_flag_only_while_a_command_runs(name, value, keyword, flag):
    with pytest.raises(SystemExit), options_as_flags():
        assert option(name, value) == flag
        raise SystemExit
    assert option(name, value) == keyword


def test_a_caller_of_fit_is_told_only_the_keywords_that_it_has():
    frame = pd.DataFrame({"premise": ["run it with --help", "it is a fine day"], "hypothesis": ["it does rain"] * 2})
    with pytest.raises(InputError, match=r"(?s)'run it with --help'.*Give feature_columns= a name"):
        layout_of(frame, "premise", ["age"])
    frame["hypothesis"] = ["it rains all day long", "the sun is out again"]
    with pytest.raises(InputError, match=r"text_column=\['premise', 'hypothesis'\] to join them\.$"):
        layout_of(frame, None, None)
