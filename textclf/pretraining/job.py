"""Pre-training as the work of a supervised child process."""

import json
from typing import Any

import numpy as np

from textclf.pretrained.hub import POOLING_FILE, TOKENIZER_FILES
from textclf.pretrained.writing import checkpoint_files, publish, scratch_config
from textclf.pretraining.mining import Table
from textclf.pretraining.plan import PretrainingPlan
from textclf.runtime.folder_claim import PRETRAINING_RECORD
from textclf.spreadsheets import inert
from textclf.training.checkpoint import remove_checkpoint
from textclf.training.extras import Extras
from textclf.training.job import Job, ending
from textclf.training.result import OVERFLOW
from textclf.version import library_versions

# Files that an earlier run in the same folder may have written, and this one may not.
_OPTIONAL_FILES = ("phrases.tsv", "lexicon.tsv", "pairs.tsv", POOLING_FILE, *TOKENIZER_FILES)


def pretrain(job: Job, extras: Extras) -> dict[str, Any]:
    from textclf.pretraining.trainer import Pretrainer
    from textclf.training.replicas import start_replicas

    plan: PretrainingPlan = job.plan
    device, replicas = start_replicas(plan.settings, extras)
    trainer = Pretrainer(plan, extras, job.checkpoints(extras.team), replicas)
    stop, weights = trainer.run(), trainer.weights()
    if stop.ended_well and not all(np.isfinite(array).all() for array in weights.values()):
        stop = OVERFLOW
    if not (stop.ended_well and extras.team.is_chief):
        return ending(stop, saved=False)
    checkpoint, position = plan.start.checkpoint, trainer.loop.position
    record = {
        "objective": plan.objective.name,
        "settings": plan.settings.flat(),
        "versions": library_versions(),
        "training": {
            **stop.record(trainer.seconds, [*plan.findings, *device.findings, *trainer.findings]),
            "epochs_run": position.epoch,
            "best_epoch": trainer.loop.best_epoch,
            "device": device.description,
            "history": position.stored_history(),
            "run_id": job.run_id,
            "identity": job.identity,
        },
    }
    config = checkpoint.config if checkpoint else scratch_config(trainer.network.encoder.get_config())
    files = checkpoint_files(config, trainer.pooling, weights)
    files |= checkpoint.tokenizer_files() if checkpoint else {"tokenizer.json": plan.tokenizer.definition.encode()}
    files |= {name: _tab_separated(table) for name, table in plan.tables.items()}
    publish(job.folder, {**files, PRETRAINING_RECORD: json.dumps(record, indent=1).encode()}, _OPTIONAL_FILES)
    remove_checkpoint(job.folder)
    return ending(stop, saved=True)


def _tab_separated(table: Table) -> bytes:
    lines = ("\t".join(inert(" ".join(str(cell).split())) for cell in row) + "\n" for row in table)
    # Without the byte-order mark, Excel reads UTF-8 as the local code page.
    return "".join(lines).encode("utf-8-sig")
