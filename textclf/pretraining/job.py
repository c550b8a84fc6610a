"""Pre-training as the work of a supervised child process."""

import json
from dataclasses import dataclass

import numpy as np

from textclf.checkpoints.hub import TOKENIZER_FILES
from textclf.checkpoints.sentence_modules import MODULES_FILE, POOLING_FILE, PROMPTS_FILE, TRANSFORMER_FILE
from textclf.checkpoints.writing import checkpoint_files, publish, scratch_config
from textclf.model.records import TrainingRecord
from textclf.model.storage.lock import PRETRAINING_RECORD
from textclf.model.storage.sharing import shareable_record
from textclf.pretraining.mining import Table
from textclf.pretraining.plan import PretrainingPlan
from textclf.support.spreadsheets import inert
from textclf.text.fitting import without_long_numbers
from textclf.training.context import RunContext
from textclf.training.events import RunEnded
from textclf.training.loop.checkpoint import remove_checkpoint
from textclf.training.runs.job import Job
from textclf.training.trainers.output import OVERFLOW
from textclf.version import library_versions

# Files that an earlier run in the same folder may have written, and this one may not.
_OPTIONAL_FILES = (
    "phrases.tsv",
    "lexicon.tsv",
    "pairs.tsv",
    MODULES_FILE,
    POOLING_FILE,
    PROMPTS_FILE,
    TRANSFORMER_FILE,
    *TOKENIZER_FILES,
)


@dataclass(frozen=True, kw_only=True)
class PretrainingJob(Job):
    plan: PretrainingPlan

    def carry_out(self, context: RunContext) -> RunEnded:
        from textclf.pretraining.trainer import Pretrainer
        from textclf.training.loop.replicas import start_replicas

        plan = self.plan
        device, replicas = start_replicas(plan.settings, context)
        trainer = Pretrainer(plan, context, replicas)
        stop, weights = trainer.run(), trainer.weights()
        if stop.ended_well and not all(np.isfinite(array).all() for array in weights.values()):
            stop = OVERFLOW
        if not (stop.ended_well and context.group.is_chief):
            return RunEnded.of(stop, saved=False)
        checkpoint, loop = plan.initialization.encoder, trainer.loop
        training: TrainingRecord = {
            **stop.record(trainer.clock.elapsed, [*plan.findings, *device.findings, *loop.findings]),
            "epochs_run": loop.position.epoch,
            "best_epoch": loop.best_epoch,
            "device": device.description,
            "history": loop.position.stored_history(),
            "run_id": self.run_id,
            "identity": self.fingerprint,
        }
        record = {
            "objective": plan.objective.name,
            "settings": plan.settings.flat(),
            "versions": library_versions(),
            "training": training,
        }
        config = checkpoint.config if checkpoint else scratch_config(trainer.network.encoder.get_config())
        files = checkpoint_files(config, trainer.pooling, weights)
        files |= checkpoint.unchanged_files() if checkpoint else {"tokenizer.json": plan.tokenizer.definition.encode()}
        files = {name: _shareable_file(name, content) for name, content in files.items()}
        files |= {name: _tab_separated(table) for name, table in plan.tables.items()}
        files[PRETRAINING_RECORD] = json.dumps(shareable_record(record), indent=1).encode()
        publish(self.folder, files, _OPTIONAL_FILES)
        remove_checkpoint(self.folder)
        return RunEnded.of(stop, saved=True)


def _shareable_file(name: str, content: bytes) -> bytes:
    """A file of the checkpoint, without what the one that it started from gave away."""
    if name == "tokenizer.json":
        return without_long_numbers(content.decode()).encode()
    if name in ("config.json", "tokenizer_config.json"):
        # Under these keys, transformers notes where it has read a checkpoint from.
        config = {key: value for key, value in json.loads(content).items() if not key.endswith(("_path", "_file"))}
        return json.dumps(config, indent=1).encode()
    return content


def _tab_separated(table: Table) -> bytes:
    lines = ("\t".join(inert(" ".join(str(cell).split())) for cell in row) + "\n" for row in table)
    # Without the byte-order mark, Excel reads UTF-8 as the local code page.
    return "".join(lines).encode("utf-8-sig")
