"""`SideRows`: texts that a fold's model scores beside its validation rows, and that choose neither epoch nor member."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Literal, Self

import numpy as np

from textclf.readers import Text

#: "drawn" rows were held out whether or not training has a near-duplicate of them. "earlier" ones were drawn at random
#: although the latest rows validate. "misspelt" ones are validation rows with typing mistakes.
Kind = Literal["drawn", "earlier", "misspelt"]


@dataclass(frozen=True)
class SideRows:
    kind: Kind
    # The number of the fold whose model has not trained on them.
    fold: int
    # The plan's rows, in rising order, which have their labels and columns.
    rows: np.ndarray
    texts: list[Text]

    def take(self, is_kept: np.ndarray) -> Self:
        return replace(self, rows=self.rows[is_kept], texts=list(compress(self.texts, is_kept)))
