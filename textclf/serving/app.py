"""Answers HTTP requests with a model. Texts are never logged, nor repeated in an error."""

import asyncio
import json
import logging
import secrets
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from importlib import resources
from itertools import islice
from typing import Annotated, Any

import numpy as np
from fastapi import FastAPI, HTTPException, Request
from fastapi.responses import HTMLResponse, PlainTextResponse, Response
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.requests import ClientDisconnect

from textclf.data.rows import Rows
from textclf.errors import InputError
from textclf.findings import Finding
from textclf.model.head import Head
from textclf.model.labels.decision import MAX_DOUBT_IN_SCOPE
from textclf.model.scorer import Part, Scorer
from textclf.readers.corpus import column_name
from textclf.serving.categories import known_categories, unknown_rows
from textclf.serving.live_model import LiveModel
from textclf.serving.metrics import Metrics
from textclf.serving.reasons import reasons
from textclf.version import __version__

# One request is tokenized while another runs in ONNX Runtime, on several threads if it is large.
_WORKERS = 2
_SECONDS_FOR_A_BODY = 30
_EXPLANATION_COST = 32
_PAGE_POLICY = (
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; connect-src 'self'; img-src data:"
)
_METRICS_TYPE = "text/plain; version=0.0.4"
_ERRORS: dict[int | str, dict[str, Any]] = {
    401: {"description": "The token is missing or wrong"},
    413: {"description": "The body is too large"},
    422: {"description": "The body is malformed, or has too many texts"},
    503: {"description": "Too many requests are waiting"},
}


@dataclass(frozen=True)
class Limits:
    body_bytes: int
    texts: int
    queue: int


class PredictRequest(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    texts: list[str] | list[Annotated[list[str], Field(min_length=2, max_length=2, fail_fast=True)]] | None = Field(
        None, description="Texts; or, for a model of pairs, [text, pair] lists"
    )
    rows: Annotated[list[dict[str, Any]], Field(fail_fast=True)] | None = Field(
        None, description="In place of `texts`: objects with the text and any feature columns, named as in /health"
    )
    top_k: int = Field(1, ge=1, description="Above 1, each prediction also lists its likeliest labels under `top`")
    explain: bool = Field(False, description="Adds `explained`, `spans` and `notes`, for 1/32 as many texts at most")


def create_app(live: LiveModel, limits: Limits, token: str | None = None) -> FastAPI:
    # FastAPI's own documentation pages load their scripts from the internet.
    app = FastAPI(title="textclf", version=__version__, docs_url=None, redoc_url=None)
    page = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    workers, waiting, metrics = ThreadPoolExecutor(_WORKERS), 0, Metrics()
    app.add_middleware(metrics.timing)
    live.on_reload = metrics.count_reload

    def require_token(request: Request) -> None:
        offered = request.headers.get("authorization", "").encode("latin-1")
        if token and not secrets.compare_digest(offered, f"Bearer {token}".encode()):
            cause = "The token is wrong. " if offered else ""
            message = f"{cause}Send the header Authorization: Bearer TOKEN."
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})

    def answer(scorer: Scorer, body: bytes) -> bytes:
        asked = _parsed(body, limits)
        try:
            texts = [text if isinstance(text, str) else (text[0], text[1]) for text in asked.texts or ()]
            rows = Rows(texts) if texts else scorer.rows_of(asked.rows or [], "rows")
            return json.dumps(_response(scorer, rows, asked, metrics)).encode()
        except InputError as error:
            raise HTTPException(422, str(error)) from None
        except Exception as error:
            # The message, or a traceback, might quote a text.
            logging.getLogger("textclf").warning("A prediction failed with %s.", type(error).__name__)
            raise HTTPException(500, f"The prediction failed with {type(error).__name__}.") from None

    schema = {"required": True, "content": {"application/json": {"schema": PredictRequest.model_json_schema()}}}

    @app.post("/predict", responses=_ERRORS, openapi_extra={"requestBody": schema})
    async def predict(request: Request) -> Response:
        """Gives `{"predictions": [...]}`: for each text, in order, the object that `textclf predict` prints."""
        nonlocal waiting
        require_token(request)
        # A request takes a place in the queue only once it is whole, so a client that stalls takes none.
        body = await _body(request, limits.body_bytes)
        if waiting >= limits.queue:
            raise HTTPException(503, f"{limits.queue} requests are waiting already. Try again.", {"Retry-After": "1"})
        waiting += 1
        scorer = live.current
        try:
            content = await asyncio.get_running_loop().run_in_executor(workers, answer, scorer, body)
        finally:
            waiting -= 1
        headers = {"Textclf-Model": scorer.model.checksum or ""}
        return Response(content, headers=headers, media_type="application/json")

    @app.get("/health")
    async def show_health() -> dict[str, object]:
        """The model's checksum, and the server's limits."""
        model = live.current.model
        about = {head.target: _about(head) for head in model.heads}
        total = {"labels": sum(len(head.space.classes) for head in model.heads), "abstention": None, "targets": about}
        return {
            "status": "ok",
            "checksum": model.checksum,
            **about.get(None, total),
            "pairs": model.takes_pairs,
            "columns": [
                {"name": column_name(item["column"]), "kind": item["kind"]}
                for item in model.layout.get("feature_columns", ())
            ],
            "limits": vars(limits),
            "reload_failed": live.failed,
        }

    @app.get("/metrics", responses={401: _ERRORS[401]}, response_class=PlainTextResponse)
    async def show_metrics(request: Request) -> Response:
        """Requests, latency, labels given, abstentions and unfamiliar texts, for Prometheus."""
        require_token(request)
        return Response(metrics.exposition(live.current.model), media_type=_METRICS_TYPE)

    @app.get("/categories", include_in_schema=False)
    async def show_categories(request: Request) -> dict[str, list[str]]:
        """For the page. They come from the training data, so they are not in /health, which needs no token."""
        require_token(request)
        return known_categories(live.current.model.heads)

    @app.get("/", include_in_schema=False)
    async def show_page() -> HTMLResponse:
        return HTMLResponse(page, headers={"Content-Security-Policy": _PAGE_POLICY})

    return app


def _about(head: Head) -> dict[str, object]:
    abstention = head.decision.abstention
    return {"labels": len(head.space.classes), "abstention": abstention and abstention.to_dict()}


def _response(scorer: Scorer, rows: Rows, asked: PredictRequest, metrics: Metrics) -> dict[str, object]:
    """The predictions; any `warnings`; and with `explain`, the `notes` on each prediction."""
    top_k, texts, by_part = asked.top_k if asked.top_k > 1 else None, rows.texts, list(scorer.parts_by_target(rows))
    heads, names = scorer.model.heads, scorer.model.target_names
    predictions = [item for parts in by_part for item in scorer.records(parts, top_k, explain=asked.explain)]
    for parts in by_part:
        unfamiliar = int((parts[0].scores.signal("doubt") > MAX_DOUBT_IN_SCOPE).sum())
        metrics.count_answers(heads, [part.answers for part in parts], unfamiliar)
    findings = scorer.truncation_findings(np.sum([parts[0].truncated_rows for parts in by_part], axis=0), len(texts))
    if empty := sum(isinstance(text, tuple) and not text[1].strip() for text in texts):
        findings.append(Finding("empty_pairs", f"The pair is empty in {empty:,} of the {len(texts):,} texts."))
    for name, unknown in unknown_rows(heads, rows).items():
        message = f"The category of {name!r} is unknown in {len(unknown):,} of the {len(texts):,} rows."
        findings.append(Finding("unknown_category", f"{message} It counts for nothing there."))
    response: dict[str, object] = {"predictions": predictions}
    if findings:
        response["warnings"] = [item.to_dict() for item in findings]
    if asked.explain:
        notes = [own for parts in by_part for own in zip(*map(_notes, heads, parts), strict=True)]
        response["notes"] = [dict(zip(names, own, strict=True)) if names else own[0] for own in notes]
    return response


def _notes(head: Head, part: Part) -> list[list[str]]:
    notes = [reasons(part.answers, row, head.goals) for row in range(len(part.rows))]
    for name, unknown in unknown_rows([head], part.rows).items():
        for row in unknown:
            value = part.rows.columns[name][row]
            notes[row].append(f"“{value}” is an unknown category of “{name}”, so it counts for nothing.")
    return notes


async def _body(request: Request, limit: int) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(_SECONDS_FOR_A_BODY):
            async for part in request.stream():
                body += part
                if len(body) > limit:
                    raise HTTPException(
                        413, f"The body is over the limit of {limit:,} bytes. Send fewer or shorter texts."
                    )
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"The body did not arrive within {_SECONDS_FOR_A_BODY} s.") from None
    return bytes(body)


def _parsed(body: bytes, limits: Limits) -> PredictRequest:
    example = 'Send {"texts": ["a text", "another"]}.'
    try:
        # Python's parser, unlike pydantic's, takes half of a surrogate pair, as in a text cut within an emoji.
        given = json.loads(body)
    except (ValueError, RecursionError):
        raise HTTPException(422, f"The body is not JSON in UTF-8. {example}") from None
    if isinstance(given, dict):
        # Validation lists every fault, so it is given only so much to look at.
        for name in ("texts", "rows"):
            _check_count(given.get(name), limits, explain=given.get("explain") is True)
        given = dict(islice(given.items(), len(PredictRequest.model_fields) + 1))
    try:
        asked = PredictRequest.model_validate(given)
    except ValidationError as error:
        problem = error.errors()[0]
        place = str(problem["loc"][0])[:40].encode("ascii", "replace").decode() if problem["loc"] else "The body"
        raise HTTPException(422, f"{place}: {problem['msg']}. {example}") from None
    if (asked.texts is None) == (asked.rows is None):
        raise HTTPException(422, f"texts: Give either texts or rows. {example}")
    return asked


def _check_count(texts: object, limits: Limits, *, explain: bool) -> None:
    most = max(1, limits.texts // _EXPLANATION_COST) if explain else limits.texts
    if isinstance(texts, list) and len(texts) > most:
        raise HTTPException(422, f"There are {len(texts):,} texts, and the limit is {most:,} in a request.")
