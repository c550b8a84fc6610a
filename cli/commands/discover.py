"""textclf discover: finds the categories in texts that have no labels."""

import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from textclf.errors import InputError
from textclf.support.atomic import write_atomic, write_error
from textclf.support.installs import require_full_install

from .. import flags
from ..display import native_output
from ..display.terminal import note, print_json, safe, stdout
from ..labelling_files import labelled_columns
from ..output_files import require_no_loss, write_table
from ..reading import ReadingOptions

if TYPE_CHECKING:
    from textclf.discovery.result import Discovery

_LABELS, _TEXTS, _REPORT = "labels.txt", "texts.csv", "report.html"


@flags.with_flag_groups
def discover(
    data: Annotated[str, typer.Argument(metavar="DATA", help="Texts in any language, or - for standard input.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help=f"The folder for {_LABELS}, {_TEXTS} and {_REPORT}.")],
    count: Annotated[
        int | None, typer.Option(metavar="N", help="The number of categories. By default it is chosen.")
    ] = None,
    label_descriptions: Annotated[
        str | None, typer.Option(metavar="FILE", help="Labels to keep, one a line. What they miss becomes new ones.")
    ] = None,
    pretrained: Annotated[
        str | None, typer.Option(metavar="NAME|DIR", help="The encoder. By default it goes by the texts' language.")
    ] = None,
    llm: flags.Llm = None,
    llm_url: flags.LlmUrl = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the files in --out, with any edits.")] = False,
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="The same seed gives the same categories.")] = 0,
    as_json: flags.Json = False,
    threads: flags.Threads = None,
    *,
    reading: ReadingOptions,
) -> None:
    """Group texts into named categories, and write them as a list of labels to edit and train on."""
    require_full_install("textclf discover", ("sklearn", "onnx", "jinja2"))
    from textclf.api import discovering
    from textclf.data.opening import read_texts
    from textclf.discovery.page import write_discovery

    from ..display.discovery import show_discovery

    _check_folder(out, [Path(data), *reading.files], overwrite)
    pool = read_texts(data, **asdict(reading))
    with native_output.hidden():
        result = discovering.discover(
            pool.texts,
            count,
            label_descriptions=label_descriptions,
            llm=llm,
            url=llm_url,
            pretrained=pretrained,
            seed=seed,
        )
    out.mkdir(parents=True, exist_ok=True)
    by = [label and f"model:{Path(result.encoder).name}" for label in result.text_labels]
    write_table(
        out / _TEXTS, [labelled_columns(pool, range(len(pool)), {"label": result.text_labels, "labelled_by": by})]
    )
    write_discovery(out / _REPORT, result, Path(pool.source).name)
    write_atomic(out / _LABELS, _label_lines(result).encode("utf-8", "replace"))
    if as_json:
        print_json({"data": pool.source, "out": str(out), **result.to_dict()})
        return
    show_discovery(result)
    stdout.print(safe(f"Wrote {_LABELS}, {_TEXTS} and {_REPORT} to {out}"))
    note(
        f"Next: read {out / _REPORT}, edit {out / _LABELS}, and then: "
        f"textclf train --label-descriptions {out / _LABELS} --unlabelled {out / _TEXTS}"
    )


def _check_folder(out: Path, inputs: list[Path], overwrite: bool) -> None:
    """Refuse, before any work, a folder that cannot be written or in which something would be lost."""
    for path in (out / name for name in (_LABELS, _TEXTS, _REPORT)):
        require_no_loss(path, inputs)
        if path.exists() and not overwrite:
            raise InputError(f"{path} exists, and may hold your edits. Choose another --out, or add --overwrite.")
    try:
        tempfile.TemporaryFile(dir=next(folder for folder in (out, *out.resolve().parents) if folder.exists())).close()
    except OSError as error:
        raise InputError(str(write_error(out, error))) from error


def _label_lines(result: "Discovery") -> str:
    """A label's tab is kept even with no description, so that no mark in its name is taken for one."""
    return "".join(f"{name}\t{text}\n" for name, texts in result.descriptions.items() for text in texts or [""])
