"""Trains `auto` once, and saves it twice: `python both_forms.py SET_FOLDER SEED`.

`default` is the model as it is. `float32` has the same members as they were before int8, and no cascade.
"""

import json
import sys
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

import textclf
from textclf.runtime.model_folder import read_model, write_model
from textclf.training.trainers.auto import search

from suite import read_split


def main() -> None:
    data, classifier = Path(sys.argv[1]), textclf.TextClassifier("auto", random_state=int(sys.argv[2]))
    with mock.patch.object(search, "in_int8", wraps=search.in_int8) as in_int8:
        classifier.fit(*read_split(data, "train"), validation_data=read_split(data, "dev")).save("default")
    trained_at, model = time.time(), read_model(Path("default")).without_cascade()
    trained = [call.args[1].members[0] for call in in_int8.call_args_list]
    members = [
        replace(next(exact for exact in trained if exact.settings.flat() == member.settings.flat()), share=member.share)
        for member in model.members
    ]
    Path("float32").mkdir()
    write_model(Path("float32"), replace(model, members=members, probes=[]))
    print(
        json.dumps({"trained_at": trained_at, **{key: model.training[key] for key in ("stop_message", "leaderboard")}})
    )


if __name__ == "__main__":
    main()
