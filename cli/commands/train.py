"""textclf train: trains a classifier."""

from pathlib import Path
from typing import Annotated

import typer

from textclf.support.bundled import model_names
from textclf.support.installs import require_full_install

from .. import flags
from ..reading import ReadingOptions
from ..rule_flags import RuleFlags


@flags.with_flag_groups
def train(
    data: Annotated[
        list[str] | None,
        typer.Argument(metavar="[DATA]...", help="Files or folders of labelled texts. By default, the bundled sample."),
    ] = None,
    model: Annotated[
        str | None,
        typer.Option(
            metavar="|".join([*model_names(), "RECIPE.toml"]),
            help="The model to train. By default cnn, or with descriptions or unlabelled texts frozen.",
        ),
    ] = None,
    base_model: Annotated[
        str | None, typer.Option("--from", metavar="MODEL", help="Go on from this model, with new rows and new labels.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The model folder. By default, the next of runs/cnn-1, runs/cnn-2..."),
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the model in --out, once the new one is whole.")
    ] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Go on with the run in --out, or the newest unfinished one.")
    ] = False,
    validation: Annotated[
        str | None, typer.Option(metavar="FILE", help="Validation data. By default a tenth of DATA is held out.")
    ] = None,
    validation_labels_from: Annotated[
        str | None, typer.Option(metavar="FILE", help="What --labels-from is to DATA, for the validation data.")
    ] = None,
    group_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="Keep rows with the same value here on one side of that split.")
    ] = None,
    time_column: Annotated[
        str | None,
        typer.Option(metavar="COLUMN", help="A column of dates. The latest rows then validate."),
    ] = None,
    target: Annotated[
        list[str] | None,
        typer.Option(
            metavar="COLUMN[:ordered|:multi]", help="A column to predict. Repeat it for several, in one model."
        ),
    ] = None,
    feature_column: flags.FeatureColumns = None,
    parent_column: flags.ParentColumns = None,
    ordered: Annotated[
        bool, typer.Option("--ordered", help="The labels are a scale: numbers, or in the order of --label-names.")
    ] = False,
    label_descriptions: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="A label a line, with any description after a tab. DATA may then be left out."
        ),
    ] = None,
    unlabelled: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="More texts to learn from. It may be DATA itself, partly labelled."),
    ] = None,
    max_megabytes: Annotated[float | None, flags.setting("N", "For auto: the largest model to give.")] = None,
    min_speed: Annotated[
        float | None, flags.setting("TEXTS_A_SECOND", "For auto: the slowest model to give, in bulk on this machine.")
    ] = None,
    pretrained: Annotated[
        str | None,
        flags.setting(
            "NAME|DIR|FILE|scratch", "A checkpoint, as NAME[@REVISION]; or for cnn and rnn, a file of vectors."
        ),
    ] = None,
    refit: Annotated[
        bool, flags.setting(None, "End by training afresh on the validation rows too.", "--refit")
    ] = False,
    class_weight: Annotated[
        str | None, flags.setting("balanced", "Give rare labels as much weight as common ones.")
    ] = None,
    as_json: flags.Json = False,
    *,
    settings: flags.SettingFlags,
    workers: flags.Workers = None,
    rule: RuleFlags,
    reading: ReadingOptions,
) -> None:
    """Train a classifier on labelled texts, and save it as a model folder."""
    require_full_install("textclf train")
    from textclf.training.runs import lifecycle
    from textclf.training.runs.training_request import TrainingRequest

    from ..display.progress import RunDisplay
    from ..display.run_result import show_run_result

    overrides = settings.overrides(pretrained=pretrained, refit=refit or None, class_weight=class_weight)
    overrides |= flags.given(max_megabytes=max_megabytes, min_speed=min_speed, ordered=ordered or None)
    options = flags.given(model=model, validation=validation, group_column=group_column, workers=workers)
    options |= flags.given(validation_labels_from=validation_labels_from, unlabelled=unlabelled, parent=base_model)
    options |= flags.given(label_descriptions=label_descriptions, time_column=time_column)
    if goals := rule.goals():
        options["targets"] = vars(goals)
    columns = flags.given(feature_column=feature_column, parent_column=parent_column)
    request = TrainingRequest(data or [], options, overrides, reading.given() | columns).with_targets(target or [])
    summary = lifecycle.run(request.with_project(), out, overwrite=overwrite, resume=resume, display=RunDisplay())
    show_run_result(summary, as_json=as_json)
