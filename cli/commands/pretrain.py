"""textclf pretrain: adapts an encoder to unlabelled texts."""

from pathlib import Path
from typing import Annotated

import typer

from textclf.support.installs import require_full_install

from .. import flags
from ..reading import ReadingOptions


@flags.with_flag_groups
def pretrain(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder to write, for `train --pretrained DIR`.")],
    corpus: Annotated[
        list[str] | None, typer.Argument(metavar="CORPUS...", help="Files or folders of texts. Labels are ignored.")
    ] = None,
    pretrained: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|DIR|scratch", help="Where to start. By default, a small checkpoint for the language."
        ),
    ] = None,
    objective: Annotated[
        str | None,
        typer.Option(
            metavar="knowledge|sentiment|tokens",
            help="What is masked: also words, phrases and names (the default); sentiment words first; or only tokens.",
        ),
    ] = None,
    phrases: Annotated[
        str | None, typer.Option(metavar="FILE", help="More phrases and names to mask whole, one on each line.")
    ] = None,
    seed_words: Annotated[
        str | None, typer.Option(metavar="FILE", help="For sentiment: lines such as `lecker positive`.")
    ] = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace the encoder in --out, once the new one is whole.")
    ] = False,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with the run in --out.")] = False,
    as_json: flags.Json = False,
    *,
    settings: flags.SettingFlags,
    workers: flags.Workers = None,
    reading: ReadingOptions,
) -> None:
    """Pre-train an encoder on unlabelled texts, for `train --model ernie --pretrained DIR`."""
    require_full_install("textclf pretrain")
    from textclf.pretraining.request import PretrainingRequest
    from textclf.training.runs import lifecycle

    from ..display.progress import RunDisplay
    from ..display.run_result import show_run_result

    overrides = settings.overrides(pretrained=pretrained)
    options = flags.given(objective=objective, phrases=phrases, seed_words=seed_words, workers=workers)
    request = PretrainingRequest(corpus or [], options, overrides, reading.given())
    summary = lifecycle.run(request, out, overwrite=overwrite, resume=resume, display=RunDisplay())
    show_run_result(summary, as_json=as_json)
