"""textclf export: writes a model in a form that other programs run."""

from pathlib import Path
from typing import Annotated

import typer

from textclf.export.formats import FORMATS
from textclf.findings import warn_all
from textclf.support.installs import require_full_install
from textclf.version import OPSET

from .. import flags
from ..display import native_output
from ..display.terminal import note, print_json, safe, stdout
from ..reading import ReadingOptions


@flags.with_flag_groups
def export(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model folder.")],
    to: Annotated[str, typer.Option(metavar="|".join(FORMATS), help="The form to write.")],
    out: Annotated[Path, typer.Option(metavar="PATH", help="A new folder; for keras, a .keras file.")],
    check: Annotated[
        str | None,
        typer.Option(metavar="DATA", help="Texts on which to compare it with the model. By default, made-up ones."),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an earlier export at --out.")] = False,
    as_json: flags.Json = False,
    *,
    reading: ReadingOptions,
) -> None:
    """Export a model, reload the export, and compare the two."""
    require_full_install("textclf export")
    from textclf.data.opening import in_memory
    from textclf.export import exporting
    from textclf.model.storage.folder import read_model

    stored, rows = read_model(model), None
    warn_all(stored.findings())
    if check is not None:
        # Only int8 may need labels, to choose its own thresholds.
        data = reading.open(check, labels="optional" if to == "int8" else "ignore", like=stored.layout_with_labels)
        rows = in_memory(data, "The check")
    with native_output.hidden():
        result = exporting.export(model, to, out, rows, overwrite)
    if result.left_out:
        note(f"Unlike the model, this form does not lower its scores for {' or '.join(result.left_out)}.")
    if as_json:
        print_json({"model_dir": str(model), "format": to, "out": str(out), **vars(result)})
        return
    opset = f", opset {OPSET}" if to == "onnx" else ""
    stdout.print(safe(f"Wrote {out} ({result.megabytes:,.1f} MB{opset}), and reloaded it."))
    stdout.print(
        f"On {result.texts:,} {'texts' if rows else 'made-up texts'}, {result.same_labels:.1%} of the labels are the "
        f"model's. Scores differ by {result.mean_gap:.2g} on average, and by {result.largest_gap:.2g} at most."
    )
    if result.batch_gap is not None:
        stdout.print(f"A text's scores differ by up to {result.batch_gap:.2g} between being alone and in a batch.")
