"""textclf suggest: picks the rows that are most worth labelling next."""

from collections import Counter
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from textclf.errors import InputError
from textclf.support.installs import require_full_install

from .. import flags
from ..display import native_output
from ..display.terminal import note, print_json, safe, stdout
from ..labelling_files import check_labelling_file, write_labelling_file
from ..reading import ReadingOptions


@flags.with_flag_groups
def suggest(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model folder, or a list of labels to start from.")],
    data: Annotated[str, typer.Argument(metavar="DATA", help="Texts to choose from. Some may have labels already.")],
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The file to fill in: .xlsx, .csv, .jsonl, or .json for Label Studio.")
    ],
    count: Annotated[int, typer.Option(metavar="N", min=1, help="How many rows to pick.")] = 100,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace --out, with any labels in it.")] = False,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Another seed picks other rows.")] = 0,
    as_json: flags.Json = False,
    device: flags.Device = None,
    threads: flags.Threads = None,
    *,
    reading: ReadingOptions,
) -> None:
    """Pick the rows that are most worth labelling next, and write them to a file that trains once it is filled in."""
    require_full_install("textclf suggest", ("sklearn", "onnx"))
    from textclf.api import suggesting
    from textclf.data.opening import read_pool
    from textclf.data.rows import Rows
    from textclf.model.scorer import Scorer
    from textclf.model.storage.folder import read_model
    from textclf.recipe import machine_settings

    machine = machine_settings(device=device, threads=threads)
    stored = None if model.is_file() else read_model(model)
    check_labelling_file(out, [Path(data), *[model] * (stored is None), *reading.files])
    if out.exists() and not overwrite:
        raise InputError(f"{out} exists, and may hold labels. Choose another --out, or add --overwrite.")
    pool, labelled = read_pool(data, **asdict(reading), like=stored.layout_with_labels if stored else None)
    with native_output.hidden():
        if stored is None:
            from textclf.api.classifier import TextClassifier

            classifier = TextClassifier(label_descriptions=model, options=flags.given(device=device, threads=threads))
            stored = classifier.fit([], [], unlabelled=pool.texts)._scorer.model
        scorer = Scorer(stored, machine)
        chosen = suggesting.suggest(
            scorer.open(), Rows(pool.texts, pool.features or {}), count, known=labelled.rows, seed=seed
        )
    write_labelling_file(out, pool, chosen, scorer.model.heads)
    reasons = Counter(item["reason"] for item in chosen)
    if as_json:
        print_json(
            {"model_dir": str(model), "data": pool.source, "out": str(out), "rows": len(chosen), "reasons": reasons}
        )
        return
    counts = ", ".join(f"{number:,} {reason}" for reason, number in reasons.most_common())
    stdout.print(safe(f"Wrote {len(chosen):,} rows to {out}: {counts}."))
    columns = " and ".join(map(repr, scorer.model.target_names))
    columns = f"columns {columns}" if columns else "column 'label'"
    note(f"Next: fill in the {columns}, and give that file to textclf train beside the earlier ones.")
