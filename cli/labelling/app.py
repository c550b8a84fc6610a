"""The page's API. A request that changes the project is answered only once the change is on disk."""

import json
import sqlite3
import tempfile
import unicodedata
from contextlib import closing
from importlib import resources
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import FastAPI, HTTPException, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from textclf.errors import InputError, TextclfError
from textclf.readers.columns.names import BY_A_MODEL
from textclf.readers.formats.project import project_columns
from textclf.readers.labels.keys import clean_label

from ..output_files import write_table
from . import answers
from .dealer import Deal, Dealer
from .guard import Guard
from .labels import LabelList
from .live_model import LiveModel
from .project import Project
from .views import Queue, Views

_MEDIA_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}


def _person(name: str) -> str:
    name = " ".join(clean_label(name).split())
    if not name or unicodedata.normalize("NFKC", name).lower().startswith(BY_A_MODEL):
        raise ValueError(f"give a name that does not start with {BY_A_MODEL!r}")
    return name


Id = Annotated[int, Field(ge=1, lt=2**63)]


class Signed(BaseModel):
    model_config = ConfigDict(extra="forbid")

    who: Annotated[str, Field(max_length=60), AfterValidator(_person)]


class NewAnswer(Signed):
    request: str = Field(min_length=8, max_length=64)
    text: Id
    kind: answers.Kind = "label"
    labels: list[Id] = []
    reason: Literal["random", "uncertain", "new label", "in turn", "shared", "searched", "reviewed"]


class Note(Signed):
    text: Id
    note: str = Field(max_length=5000)


class LabelForm(Signed):
    name: str = Field(max_length=200)
    description: str = Field("", max_length=20_000)


class Merge(Signed):
    into: Id


class Settings(Signed):
    multi_label: bool


class Review(Signed):
    queue: Queue
    position: int = Field(0, ge=0, lt=2**31)


class Search(BaseModel):
    words: str = Field("", max_length=5000)
    by: Literal["words", "likeness"] = "words"
    label: Id | None = None


def create_app(project: Project, model: LiveModel, token: str | None) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.add_middleware(Guard, token=token, project_id=project.setting("id"))
    views, dealer = Views(project, model), Dealer(project, model.picks)
    files = {
        file.name: file.read_bytes()
        for file in resources.files(__package__).joinpath("page").iterdir()
        if Path(file.name).suffix in _MEDIA_TYPES
    }

    def reply(**content: Any) -> Response:
        # As ASCII, half of a surrogate pair in some column does no harm.
        return Response(json.dumps(content | {"state": views.state()}), media_type="application/json")

    @app.exception_handler(TextclfError)
    def refuse(request: Request, error: Exception) -> Response:
        return JSONResponse({"detail": str(error)}, 422)

    @app.exception_handler(RequestValidationError)
    def refuse_malformed(request: Request, error: RequestValidationError) -> Response:
        problem = error.errors()[0]
        return JSONResponse({"detail": f"{ascii(problem['loc'][-1])[:40]}: {problem['msg']}."}, 422)

    @app.exception_handler(sqlite3.OperationalError)
    def ask_to_retry(request: Request, error: Exception) -> Response:
        return JSONResponse({"detail": f"The project cannot be written ({error})."}, 503)

    @app.get("/api/project")
    def about() -> Response:
        return reply(**views.about())

    @app.get("/api/state")
    def state() -> Response:
        return reply()

    @app.post("/api/next")
    def next_text(body: Signed) -> Response:
        deal = dealer.next_for(body.who)
        return reply(card=deal and views.card(deal))

    @app.post("/api/answers")
    def answer(body: NewAnswer) -> Response:
        with project.writing():
            answers.record(project, LabelList(project), answers.Answer(**body.model_dump()))
        return reply()

    @app.post("/api/undo")
    def undo(body: Signed) -> Response:
        with project.writing():
            last = answers.undo(project, LabelList(project), body.who)
        if last is None:
            return reply(card=None)
        deal = Deal(last["text_id"], last["reason"])
        if deal.reason not in ("searched", "reviewed"):
            dealer.give_back(body.who, deal)
        return reply(card=views.card(deal), undone=LabelList(project).present(json.loads(last["labels"] or "[]")))

    @app.post("/api/notes")
    def note(body: Note) -> Response:
        answers.write_note(project, body.who, body.text, body.note.strip())
        return reply()

    @app.get("/api/texts/{number}")
    def text(number: Id) -> Response:
        if not project.value("SELECT 1 FROM texts WHERE id = ?", number):
            raise InputError(f"The project has no text number {number}. Search again.")
        return reply(card=views.card(Deal(number, "searched")))

    @app.post("/api/search")
    def search(body: Search) -> Response:
        return reply(
            **(views.by_words(body.words, body.label) if body.by == "words" else views.by_likeness(body.words))
        )

    @app.post("/api/review")
    def review(body: Review) -> Response:
        return reply(**views.review(body.who, body.queue, body.position))

    @app.post("/api/labels")
    def add_label(body: LabelForm) -> Response:
        with project.writing():
            label = LabelList(project).add(body.who, body.name, body.description)
        return reply(id=label)

    @app.post("/api/labels/{label}")
    def edit_label(label: Id, body: LabelForm) -> Response:
        with project.writing():
            LabelList(project).edit(body.who, label, body.name, body.description)
        return reply()

    @app.post("/api/labels/{label}/merge")
    def merge_labels(label: Id, body: Merge) -> Response:
        answers.merge_labels(project, body.who, label, body.into)
        return reply()

    @app.post("/api/settings")
    def change_settings(body: Settings) -> Response:
        answers.set_multi_label(project, body.who, body.multi_label)
        return reply()

    @app.get("/api/progress")
    def progress() -> Response:
        return reply(**views.progress())

    @app.get("/api/download/{suffix}")
    def download(suffix: Literal["csv", "xlsx", "jsonl"]) -> Response:
        with closing(project.copy()) as copy, tempfile.TemporaryDirectory() as folder:
            write_table(path := Path(folder, f"labels.{suffix}"), [dict(project_columns(copy))], sheet="labelled")
            return Response(path.read_bytes(), media_type="application/octet-stream")

    @app.get("/")
    @app.get("/{name}")
    async def page(name: str = "index.html") -> Response:
        if name not in files:
            raise HTTPException(404, "There is no such page.")
        return Response(files[name], media_type=_MEDIA_TYPES[Path(name).suffix])

    return app
