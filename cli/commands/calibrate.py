"""textclf calibrate: fits a model's scores and its decision rule to rows from real use."""

from pathlib import Path
from typing import Annotated

import typer

from textclf.errors import ModelFolderError
from textclf.support.installs import require_full_install

from .. import flags
from ..display import native_output
from ..display.terminal import note, print_json, safe, show_target, stdout
from ..reading import ReadingOptions
from ..rule_flags import RuleFlags


@flags.with_flag_groups
def calibrate(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model folder.")],
    data: Annotated[str, typer.Argument(metavar="DATA", help="Labelled rows from real use, which it has not seen.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for the calibrated model.")],
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the model in --out.")] = False,
    as_json: flags.Json = False,
    device: flags.Device = None,
    threads: flags.Threads = None,
    *,
    rule: RuleFlags,
    reading: ReadingOptions,
) -> None:
    """Fit a model's scores to real use, without training, and store a rule for precision, recall or a fallback."""
    require_full_install("textclf calibrate", ("scipy",))
    from textclf.data.opening import in_memory
    from textclf.evaluation.metrics import Evaluation
    from textclf.fitting import finished_model
    from textclf.model.scorer import Scorer
    from textclf.model.storage.folder import read_model, write_model
    from textclf.model.storage.lock import MANIFEST, lock_folder
    from textclf.recipe import machine_settings
    from textclf.training.runs.folder import require_command, require_finished_to_replace

    from ..display.rule import show_expected

    stored, goals = read_model(model), rule.goals()

    def check_out() -> None:
        require_command(out, "train")
        if (out / MANIFEST).exists() and not overwrite:
            raise ModelFolderError(
                f"{out} already holds a model. Add --overwrite to replace it, or choose another --out."
            )
        require_finished_to_replace(out, stored)

    finished_model.checked_goals(stored, goals)
    check_out()
    dataset = reading.open(data, like=stored.layout_with_labels)
    with native_output.hidden():
        scorer = Scorer(stored, machine_settings(device=device, threads=threads)).open()
        calibrated, before = finished_model.calibrate_targets(scorer, in_memory(dataset, "Calibrating"), goals)
    with lock_folder(out):
        # Another command may have written there meanwhile.
        check_out()
        write_model(out, calibrated)
    heads = {head.target: head for head in calibrated.heads if head.target in before}
    expected = {name: Evaluation.from_dict(head.validation or {}, head.space.classes) for name, head in heads.items()}
    if as_json:
        found = {
            name: {"targets": vars(head.goals), "accuracy_before": before[name], "expected": expected[name].to_dict()}
            for name, head in heads.items()
        }
        print_json({"model_dir": str(out), "data": dataset.about.source, **found.get(None, {"targets": found})})
        return
    for name, head in heads.items():
        show_target(name)
        show_expected(expected[name], head.goals, before[name])
    stdout.print(safe(f"Saved the calibrated model to {out}"))
    note("The rule holds for texts like these rows. Calibrate again when they change.")
