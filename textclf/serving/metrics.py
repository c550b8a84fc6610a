"""Counts what the server does, for Prometheus. No text is among it."""

import time
from collections import Counter as Tally
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, Info, generate_latest
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from textclf.data.arguments import Label
from textclf.model.head import Head
from textclf.model.labels.decision import Answers
from textclf.model.model import Model

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_STATUSES = (200, 401, 405, 408, 413, 422, 500, 503)


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        own: dict[str, Any] = {"namespace": "textclf", "registry": self._registry}
        self._requests = Counter("requests", "Requests to /predict, by status", ["status"], **own)
        self._latency = Histogram("request_seconds", "From a request's headers to its answer", buckets=_SECONDS, **own)
        self._texts = Counter("texts", "Texts that were classified", **own)
        self._labels = Counter("labels", "Labels that were given", ["label"], **own)
        self._abstentions = Counter("abstentions", "Texts that got no answer, for lack of confidence", **own)
        self._unfamiliar = Counter("unfamiliar_texts", "Texts that are unlike the training texts", **own)
        self._reloads = Counter("reloads", "Tries to load a replaced model, by outcome", ["outcome"], **own)
        self._model = Info("model", "The model that answers", **own)
        # Prometheus sees no increase in a series that begins with its first event.
        for status in _STATUSES:
            self._requests.labels(status)
        for outcome in ("loaded", "failed"):
            self._reloads.labels(outcome)

    def count_answers(self, heads: list[Head], by_target: list[Answers], unfamiliar: int) -> None:
        answers = [own.label_lists() for own in by_target]
        for head, own in zip(heads, answers, strict=True):
            for label, count in Tally(label for labels in own for label in labels or ()).items():
                self._series_of(head, label).inc(count)
        self._texts.inc(len(answers[0]))
        self._abstentions.inc(sum(None in row for row in zip(*answers, strict=True)))
        self._unfamiliar.inc(unfamiliar)

    def count_reload(self, worked: bool) -> None:
        self._reloads.labels("loaded" if worked else "failed").inc()

    def exposition(self, model: Model) -> bytes:
        self._model.info({"checksum": model.checksum or ""})
        for head in model.heads:
            for label in head.space.classes:
                self._series_of(head, label)
        return generate_latest(self._registry)

    def timing(self, app: ASGIApp) -> ASGIApp:
        """Middleware that counts each request to /predict, whatever becomes of it."""

        async def timed(scope: Scope, receive: Receive, send: Send) -> None:
            started = time.perf_counter()

            async def counting(message: Message) -> None:
                if message["type"] == "http.response.start":
                    self._requests.labels(message["status"]).inc()
                    self._latency.observe(time.perf_counter() - started)
                await send(message)

            await app(scope, receive, counting if scope.get("path") == "/predict" else send)

        return timed

    def _series_of(self, head: Head, label: Label) -> Counter:
        name = f"{head.target}:{label}" if head.target else str(label)
        return self._labels.labels(name.encode(errors="replace").decode())
