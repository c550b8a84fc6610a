"""A column that tells the labels of the training rows alone is no feature, and a category has one spelling."""

import numpy as np
import pandas as pd
import pytest

from textclf import InputError

from conftest import make_small
from tables import make_tickets

TABLE, LABELS, _ = make_tickets(120)
BY_LABEL = np.argsort(LABELS, kind="stable")
COUNT, SHUFFLED = np.arange(120), np.random.default_rng(0).permutation(120)


@pytest.mark.parametrize(
    ("column", "order", "cause"),
    [
        (COUNT, COUNT, "as an id"),
        ([f"T-{n}" for n in COUNT], SHUFFLED, "as an id"),
        (1000 + COUNT**2, SHUFFLED, "as an id"),
        (COUNT // 10, COUNT, "order of the rows"),
        (-COUNT / 7 + SHUFFLED / 200, COUNT, "order of the rows"),
        (pd.Timestamp("2024-01-01") + pd.to_timedelta(COUNT // 6, "D"), COUNT, "order of the rows"),
        ([label[::-1] for label in sorted(LABELS)], SHUFFLED, "labels under other names"),
    ],
)
def test_an_id_or_a_column_in_the_order_of_the_rows_is_refused_unless_it_is_named(column, order, cause):
    table = TABLE.iloc[BY_LABEL].assign(extra=column).iloc[order]
    with pytest.raises(InputError, match=f"'extra' .*{cause}.*feature_columns"):
        make_small("ngram").fit(table, np.sort(LABELS)[order])


def test_a_category_in_two_spellings_is_one_and_the_run_says_so():
    table = TABLE.assign(
        channel=[name if row % 3 else name.replace("web", "ｗｅｂ") for row, name in TABLE.channel.items()]
    )
    model = make_small("ngram").fit(table, LABELS)
    assert [finding.code for finding in model.warnings_] == ["categories_merged"]
    wide, plain = model.predict_proba(
        [{"text": "tasty soup", "channel": name, "age": 30} for name in ("ＷＥＢ", "web")]
    )
    assert wide.tolist() == plain.tolist() and model.classes_[wide.argmax()] == "food web"
