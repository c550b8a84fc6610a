"""Closes connections that keep the server waiting. uvicorn's own timeout starts only after a first response."""

import asyncio
from typing import ClassVar

from uvicorn.protocols.http.h11_impl import H11Protocol

SECONDS_FOR_HEADERS = 10
# With the connections that are being accepted, this stays below the usual limit of 1,024 open files.
MAX_CONNECTIONS = 512
BACKLOG = 128


class ImpatientProtocol(H11Protocol):
    """Gives a request's headers a time limit. Past `MAX_CONNECTIONS`, the client that has been silent longest goes."""

    # In the order in which they were last heard from.
    _open: ClassVar[dict["ImpatientProtocol", None]] = {}
    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if len(self._open) >= MAX_CONNECTIONS:
            next((other for other in self._open if other._waits_for_client), self)._close()
        self._open[self] = None
        self._start_deadline()

    def data_received(self, data: bytes) -> None:
        self._open[self] = self._open.pop(self, None)
        super().data_received(data)

    def on_response_complete(self) -> None:
        self._start_deadline()
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._open.pop(self, None)
        if self._deadline:
            self._deadline.cancel()
        super().connection_lost(exc)

    @property
    def _is_between_requests(self) -> bool:
        return self.cycle is None or self.cycle.response_complete

    @property
    def _waits_for_client(self) -> bool:
        return self._is_between_requests or self.cycle.more_body or self.flow.write_paused

    def _start_deadline(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._deadline = self.loop.call_later(SECONDS_FOR_HEADERS, self._close_if_idle)

    def _close_if_idle(self) -> None:
        if self._is_between_requests:
            self.transport.close()

    def _close(self) -> None:
        self._open.pop(self, None)
        self.transport.abort()
