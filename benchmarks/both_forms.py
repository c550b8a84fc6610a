"""Trains `auto` once, and saves it twice: `python both_forms.py SET_FOLDER SEED REFIT`, where `REFIT` is 0 or 1.

`default` is the model as it is. `float32` has the same members as they were before int8, and no cascade.
"""

import json
import pickle
import resource
import sys
import time
from dataclasses import replace
from pathlib import Path
from unittest import mock

import textclf
from textclf.model.stages.blend import Blend
from textclf.model.storage.folder import read_model, write_model
from textclf.training.planning.plan import Plan
from textclf.training.strategies.auto import search
from textclf.training.trainers.output import TrainerOutput

from suite import read_split


def main() -> None:
    data, seed, refit = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3] == "1"
    classifier = textclf.TextClassifier("auto", random_state=seed, options={"refit": refit})
    in_int8, kept = search.in_int8, []

    def keep_float32(plan: Plan, output: TrainerOutput) -> TrainerOutput | None:
        """On disk, so that the peak memory is that of `auto` alone."""
        kept.append(Path(f"member-{len(kept)}.pickle"))
        with kept[-1].open("wb") as file:
            pickle.dump(output.members[0], file, protocol=5)
        return in_int8(plan, output)

    with mock.patch.object(search, "in_int8", keep_float32):
        classifier.fit(*read_split(data, "train"), validation_data=read_split(data, "dev")).save("default")
    figures = {"trained_at": time.time(), "gb": round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024e-9, 2)}
    model, trained = read_model(Path("default")), [pickle.loads(path.read_bytes()) for path in kept]
    members = [
        next(exact for exact in trained if exact.settings.flat() == member.settings.flat())
        for member in model.blended_members
    ]
    blend = Blend([share for share in model.head.blend.shares if share], model.head.blend.bias)
    Path("float32").mkdir()
    write_model(Path("float32"), replace(model.with_head(model.head.with_stage(blend)), members=members))
    print(json.dumps(figures | {key: model.training[key] for key in ("stop_message", "leaderboard")}))


if __name__ == "__main__":
    main()
