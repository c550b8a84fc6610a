"""textclf label: a page on which people label texts, while a model learns from them."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from textclf.errors import InputError, option
from textclf.support.installs import require_full_install

from .. import flags
from ..display.terminal import note
from ..listening import TOKEN, read_token, require_server_libraries
from ..reading import ReadingOptions

if TYPE_CHECKING:
    from textclf.model.model import Model

# What `discover` writes.
_TEXTS, _LABELS = "texts.csv", "labels.txt"


@flags.with_flag_groups
def label(
    project: Annotated[Path, typer.Argument(metavar="PROJECT.sqlite", help="The project, which is made if it is new.")],
    data: Annotated[
        str | None,
        typer.Argument(metavar="[DATA]", help="Texts to add, with any labels; or the folder of textclf discover."),
    ] = None,
    label_descriptions: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A label a line, with any description after a tab.")
    ] = None,
    model: Annotated[
        Path | None, typer.Option("--model", metavar="MODEL", help="Start from this model's labels and answers.")
    ] = None,
    multi_label: Annotated[bool, typer.Option("--multi-label", help="A text may have any number of labels.")] = False,
    overlap: Annotated[
        float | None,
        typer.Option(metavar="SHARE", min=0, max=1, help="The share of the texts that everyone labels. At first, 0.1."),
    ] = None,
    pretrained: Annotated[
        str | None,
        typer.Option(metavar="NAME|DIR", help="The encoder, which the project keeps. At first, auto."),
    ] = None,
    host: Annotated[str, typer.Option(help=f"0.0.0.0 opens it to the network, and needs {TOKEN}.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(metavar="N", min=0, max=65535, help="0 takes any free port.")] = 8010,
    threads: flags.Threads = None,
    *,
    reading: ReadingOptions,
) -> None:
    """Label texts on a local page, alone or together, while a model learns and chooses the next ones."""
    require_full_install("textclf label", ("sklearn", "onnx"))
    require_server_libraries("The labelling page")
    from textclf.data.opening import read_pool
    from textclf.findings import warn_all
    from textclf.model.storage.folder import read_model
    from textclf.readers.formats.project import encoder_of
    from textclf.readers.label_list import read_label_list
    from textclf.serving import server

    from ..labelling import answers, importing
    from ..labelling.app import create_app
    from ..labelling.live_model import LiveModel
    from ..labelling.project import Project, require_project
    from ..labelling.worker import Job

    token, address = read_token(), server.Address.of(host, port)
    if not (address.is_loopback or token):
        raise InputError(
            f"With {option('host', host)}, anyone who can reach this machine could read and change the project. "
            f"Set {TOKEN} to a secret, which the page will ask for."
        )
    if data == "-":
        raise InputError(
            "DATA is read once for its texts and once for its labels, so it cannot be a pipe. Give a file."
        )
    if project.exists():
        require_project(project)
    elif data is None:
        raise InputError(f"{project}: no such project. To start it, give the texts too: textclf label {project} DATA")
    if data and all(Path(data, name).is_file() for name in (_TEXTS, _LABELS)):
        data, label_descriptions = str(Path(data, _TEXTS)), label_descriptions or Path(data, _LABELS)
    lines, findings = read_label_list(label_descriptions) if label_descriptions else ([], [])
    warn_all(findings)
    teacher = read_model(model) if model else None
    lines += _labels_of(teacher, model) if teacher else []
    rows = read_pool(data, **asdict(reading), like=teacher and teacher.layout_with_labels) if data else None

    with address.listen() as listener, Project.open(project) as opened:
        who = "textclf label"
        with opened.writing():
            if multi_label or (teacher and not teacher.head.space.labels_compete):
                answers.set_multi_label(opened, who, True)
            if overlap is not None:
                opened.change_setting(who, "overlap", overlap)
            if pretrained:
                # The project may next be opened from another folder.
                folder = Path(pretrained).expanduser()
                opened.change_setting(who, "pretrained", str(folder.resolve()) if folder.exists() else pretrained)
            importing.add_labels(opened, who, lines)
            report = importing.add_texts(opened, who, *rows, is_list_complete=bool(label_descriptions)) if rows else []
        if report:
            note(" ".join(report))
        if not opened.value("SELECT 1 FROM texts LIMIT 1"):
            raise InputError(f"{project} has no texts. Give DATA with at least one.")
        live = LiveModel(opened, Job(project.resolve(), model, encoder_of(opened.database), threads))
        with live.running():
            app = create_app(opened, live, token)
            note(f"Label at {server.url(listener)} until Ctrl-C. Every label is saved at once, in {project}.")
            note(f"Train on it at any time: textclf train {project}")
            server.run(app, listener)


def _labels_of(teacher: "Model", path: Path | None) -> list[tuple[str, str]]:
    if teacher.target_names:
        raise InputError(f"{path} has several targets, and a project asks one question. Start from a list of labels.")
    return [(str(name), "") for name in teacher.head.space.classes]
